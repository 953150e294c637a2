"""gunicorn --preload, which imports the application and then forks its server processes."""

import signal

import kit
import pytest

WAYS = ["executor", "scheduler", "threads"]
APPS = {"unused in the master": "wsgi_app:app", "used in the master": "wsgi_app:used_app()"}


@pytest.fixture(params=APPS)
def master(site, request):
    master = site.start("gunicorn", APPS[request.param])
    site.await_output("Ready to serve", 2)
    yield master
    site.gate.open()
    master.terminate()
    master.wait(kit.PATIENCE)


def test_each_server_process_has_workers_of_its_own_and_ends_cleanly(site, master):
    masters_own = site.gate.notes()
    # While one server process is held, the other must answer.
    held = site.ask("/executor/hold")
    kit.until(lambda: "held" in site.gate.notes())
    answers = [site.get(f"/{way}/pid") for way in WAYS]
    site.gate.open()
    answers.append(held())
    assert len({it["server"] for it in answers}) == 2
    assert answers[2]["worker"] == answers[2]["server"]
    workers = {str(it["worker"]) for it in answers}
    assert len(workers) == 4
    assert workers.isdisjoint(masters_own)
    master.terminate()
    assert master.wait(kit.PATIENCE) == 0
    assert all("[INFO]" in line for line in site.output().splitlines()), site.output()


def test_a_crash_fails_one_request_and_no_server_process(site, master):
    for way in ("executor", "scheduler"):
        assert site.get(f"/{way}/crash") == 500
        assert site.get(f"/{way}/pid")["worker"] in site.processes()
    assert site.output().count("was killed by SIGSEGV") == 2
    assert site.output().count("Booting worker") == 2


def test_the_server_processes_that_a_reload_forks_start_afresh(site, master):
    old = site.get("/executor/pid")
    master.send_signal(signal.SIGHUP)
    site.await_output("Ready to serve", 4)
    site.await_output("Worker exiting", 2)
    kit.until(lambda: not kit.is_alive(old["worker"]))
    for way in WAYS:
        assert site.get(f"/{way}/pid")["server"] != old["server"]
