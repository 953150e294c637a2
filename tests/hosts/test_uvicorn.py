"""An application under uvicorn, with executors and a scheduler that it made at import."""

import os
import signal

import kit
import pytest

OF_PROCESSES = ["executor", "loop", "scheduler"]


def serve(site, *options):
    return site.start("uvicorn", "asgi_app:app", "--uds", "socket", "--lifespan", "off", *options)


def test_a_crash_fails_one_request_while_others_are_awaited(site):
    server = serve(site)
    held = [site.ask(f"/{way}/hold") for way in ("executor", "scheduler", "threads")]
    site.gate.await_notes(3)
    for way in OF_PROCESSES:
        first = site.get(f"/{way}/pid")
        assert site.get(f"/{way}/crash") == 500
        assert site.get(f"/{way}/pid") in set(site.processes()) - {server.pid, first}
    assert site.get("/threads/pid") == server.pid
    site.gate.open()
    assert [answer() for answer in held] == ["held"] * 3
    assert site.output().count("was killed by SIGSEGV") == 3


@pytest.mark.parametrize(
    ("send", "how", "status"),
    [
        pytest.param(os.killpg, signal.SIGINT, 0, id="Ctrl-C"),
        # uvicorn raises the signal again when it has finished.
        pytest.param(os.kill, signal.SIGTERM, -signal.SIGTERM, id="SIGTERM"),
        pytest.param(os.killpg, signal.SIGTERM, -signal.SIGTERM, id="SIGTERM to its group"),
    ],
)
def test_a_signal_lets_the_requests_finish_and_ends_the_server_cleanly(site, send, how, status):
    server = serve(site)
    held = [site.ask(f"/{way}/hold") for way in [*OF_PROCESSES, "threads"]]
    site.gate.await_notes(4)
    send(server.pid, how)
    site.await_output("Shutting down")
    site.gate.open()
    assert [answer() for answer in held] == ["held"] * 4
    assert server.wait(kit.PATIENCE) == status
    assert all(line.startswith("INFO:") for line in site.output().splitlines()), site.output()


def test_server_processes_that_uvicorn_spawns_have_workers_of_their_own(site):
    server = serve(site, "--workers", "2")
    site.await_output("Started server process", 2)
    for way in OF_PROCESSES:
        assert site.get(f"/{way}/crash") == 500
        assert site.get(f"/{way}/pid") in site.processes()
    server.terminate()
    assert server.wait(kit.PATIENCE) == 0
    assert site.output().count("Finished server process") == 2
