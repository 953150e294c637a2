"""The console's page, in Chromium."""

import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import urlsplit

import kit
import pytest
from kit import outcome, queue_stats, until
from operator_kit import HOSTILE
from playwright.sync_api import expect, sync_playwright
from plugin_kit import FLAGS, PREFIX

import tymeac

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]


@pytest.fixture(scope="module")
def browser():
    expect.set_options(timeout=1000 * kit.PATIENCE)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)
        yield browser
        browser.close()


@pytest.fixture
def open_page(browser, console):
    """The page may raise no error or alert, and ask nothing of anyone but its console."""
    context, addresses, asked, mishaps = browser.new_context(), [], set(), []

    def open_page(name):
        page = context.new_page()
        page.on("request", lambda request: asked.add(urlsplit(request.url).netloc))
        page.on("pageerror", mishaps.append), page.on("dialog", mishaps.append)
        page.on("console", lambda it: "Content Security" in it.text and mishaps.append(it.text))
        addresses.append(console(name))
        page.goto(addresses[-1])
        return page

    yield open_page
    context.close()
    assert (asked, mishaps) == ({urlsplit(it).netloc for it in addresses}, [])


def click(page, place, name):
    page.locator(place).get_by_role("button", name=name, exact=True).first.click()


def confirm(page, verb, **fields):
    for label, value in fields.items():
        page.locator("dialog").get_by_label(label).fill(value)
    click(page, "dialog", verb)
    expect(page.locator("dialog")).to_be_hidden()


def test_an_operator_rescues_a_c_host(open_page, command, name, tmp_path):
    source, library = Path(__file__).with_name("gateway.c"), PREFIX / "lib"
    link = f"-L{library}", f"-Wl,-rpath,{library}", "-ltymeac"
    subprocess.run(["cc", "-g", *FLAGS, source, *link, "-o", tmp_path / "gateway"], check=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    host = command.enter_context(subprocess.Popen([tmp_path / "gateway", name], text=True, **pipes))
    assert host.stdout.readline() == "started\n"
    page = open_page(name)

    troubled = page.locator("#queues tr", has_text="hung?")
    expect(troubled).to_contain_text("gateway")
    troubled.get_by_role("button").click()
    expect(page.locator("#workers")).to_contain_text("busy")
    click(page, "#workers", "Stack")
    expect(page.locator("dialog")).to_contain_text("wait_for_the_mainframe")
    click(page, "dialog", "Close")

    expect(page.locator("#lists")).to_contain_text("5 of 5")
    click(page, "#detail", "Change capacity")
    page.get_by_label("Capacity").fill("lots"), click(page, "dialog", "Set")
    expect(page.locator("#refusal")).to_contain_text('"lots"')
    confirm(page, "Set", Capacity="2000")
    expect(page.locator("#lists")).to_contain_text("of 2,000")
    until(lambda: command.json("lists", name)["gateway"]["waiting"][1] > 5)

    click(page, "#workers", "Kill"), confirm(page, "Kill")
    expect(troubled).to_have_count(0)
    expect(page.locator("#failures")).to_contain_text("worker crash")
    expect(page.locator("#rate path.good")).to_have_attribute("d", re.compile("M.*L"))

    expect(page.locator("#stalled")).to_contain_text("the ledger is locked")
    click(page, "#stalled", "Retry")
    expect(page.locator("#stalled").get_by_text("Nothing is stalled.")).to_be_visible()
    assert host.stdout.readline() == "booked\n"
    assert host.communicate(timeout=kit.PATIENCE)[0] == "WORKER_CRASH\n"
    expect(page.locator("#link")).to_have_text("not connected")


def test_hostile_text_stays_text_and_the_other_controls_work(
    open_page, scheduler, process_queue, gate
):
    work = process_queue(kit.apply, HOSTILE)
    work.options(key=HOSTILE).post(kit.throw, ValueError(HOSTILE))
    until(scheduler.stalled)
    page, words = open_page(scheduler.name), "<img src=x onerror=alert(1)>"
    page.locator("#queues").get_by_role("button", name=words).click()
    page.locator("#failures").get_by_role("button").click()
    for place in ("#scope", "#failures", "#stalled", "#dialog-text"):
        expect(page.locator(place)).to_contain_text(words)
    assert "\\u{1b}[2J" in page.locator("#dialog-text").inner_text()
    assert page.locator("img").count() == 0
    click(page, "dialog", "Close")

    click(page, ".scope", "Reload"), confirm(page, "Reload")
    click(page, ".scope", "Set an option"), confirm(page, "Set", Option="max_workers", Value="2")
    click(page, ".scope", "Pause")
    expect(page.locator("#queues")).to_contain_text("paused")
    stats = queue_stats(scheduler, HOSTILE)
    assert (stats["max_workers"], stats["worker_starts"]["reload"]) == (2, 1)
    cancelled, kept = work.submit(int), work.submit(int)
    click(page, "#requests", "Cancel"), confirm(page, "Cancel it"), click(page, ".scope", "Resume")
    assert (outcome(cancelled), outcome(kept)) == (tymeac.CancelledError, 0)
    click(page, "main", "Purge all"), confirm(page, "Purge")
    assert scheduler.stalled() == []
    click(page, "header", "Shut down"), confirm(page, "Shut down")
    expect(page.locator("#link")).to_have_text("not connected")
    until(lambda: kit.attempt(scheduler.start) is None)
    expect(page.locator("#link")).to_have_text("live")
