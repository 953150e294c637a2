"""A remote queue stands wherever a local one can."""

import asyncio
import signal
import subprocess
from pathlib import Path

import kit
import pytest
from kit import PATIENCE, outcome, until
from nats_kit import stats_of, table
from plugin_kit import FLAGS, PREFIX

import tymeac


def test_it_has_the_four_verbs(server, remote, order, gate):
    server(table() + table("double", "double") + table("shout", "shout", codec="bytes"))
    double, shout = remote("double"), remote("shout", codec="bytes")
    assert (double(["ü"]), shout(bytearray(b"quiet"))) == (["ü", "ü"], b"QUIET")
    assert list(double.map(range(3000))) == list(range(0, 6000, 2))
    assert double.delegate(2).result(0) == 4

    async def awaited():
        return await double.submit(3)

    assert asyncio.run(awaited()) == 6
    remote().post(order("posted"))
    gate.await_notes()
    for function, arguments in [(double, [{1, 2}]), (double, [1, 2]), (shout, ["text"])]:
        with pytest.raises(TypeError):
            function.submit(*arguments)


def test_it_gives_the_same_errors(server, remote, scheduler, order, gate):
    limited = table("limited", isolation="process", run_timeout="50ms")
    server(table(capacity=1, wait_lists=1) + table("crash", "crash", "process") + limited)
    crash = remote("crash").submit(None).exception(PATIENCE)
    assert (type(crash), crash.signal) == (tymeac.WorkerCrashError, signal.SIGABRT)
    assert "in crash" in crash.stack
    hang = remote("limited").submit(order(sleep=60)).exception(PATIENCE)
    assert (type(hang), "in obey" in hang.stack) == (tymeac.RunTimeoutError, True)
    assert outcome(remote("missing").submit(1)) is tymeac.NoWorkerError
    work = remote()
    with pytest.raises(tymeac.HandlerError, match="ValueError: attempt 1"):
        work(order(failures=1))
    work.post(order(failures=1))
    assert type(until(scheduler.stalled)[0].error) is tymeac.HandlerError
    work.submit(order("holds", holds=True)), until(lambda: "holds" in gate.notes())
    work.submit(order())
    assert outcome(work.submit(order())) is tymeac.WaitListFullError


def test_priority_timeout_key_and_cancel_reach_the_server(
    server, remote, broker, name, order, gate
):
    served, work = server(table(priority=1, wait_lists=3)), remote()
    held = work.options(key="a key\r\n%").submit(order("held", holds=True))
    gate.await_notes()
    with tymeac.Scheduler() as other:
        also = other.add_remote_queue("work", broker.url, f"{name}.work", codec="json")
        duplicate = also.options(key="a key\r\n%").submit(order("duplicate"))
        waiting = [work.options(priority=it).submit(order(it)) for it in (3, 2)]
        waiting.append(work.submit(order("its own")))
        cancelled = work.submit(order("cancelled"))
        assert (
            outcome(work.options(timeout=0.05).submit(order("late"))) is tymeac.RequestTimeoutError
        )
        assert cancelled.cancel(force=True)
        until(lambda: stats_of(name, served)["outcomes"] == {"CANCELLED": 1, "REQUEST_TIMEOUT": 1})
        gate.open()
        assert outcome(duplicate) == outcome(held)
    assert [outcome(it)["value"] for it in waiting] == [3, 2, "its own"]
    assert gate.notes() == ["held", "its own", "2", "3"]


def test_a_forced_cancel_ends_the_job_there(server, remote, order, gate):
    server(table())
    request = remote().submit(order("held", holds=True))
    gate.await_notes()
    assert not request.cancel() and request.cancel(force=True)
    until(lambda: gate.notes() == ["held", "told"])


def test_it_is_a_part_a_later_part_and_an_agent(server, remote, scheduler, queue):
    server(table("double", "double") + table("audit", "audit", "process") + table("total", "total"))
    remote("double"), remote("audit"), remote("total")
    queue(lambda n: n + 1, "next"), queue(lambda n: 1 / 0, "fails")
    queue(lambda parts, n: parts["double"].result() + n, "triple")
    parts, after = (
        ["next", "double", "total", "triple"],
        {"total": ["next", "double"], "triple": ["double"]},
    )
    assert scheduler.add_function("sums", parts, after=after)(5) == {
        "next": 6,
        "double": 10,
        "total": 16,
        "triple": 15,
    }
    audited = scheduler.add_function("audited", ["next", "double", "fails"], agent="audit")
    assert audited(5) == {"given": 5, "next": 6, "double": 10, "fails": "HandlerError"}


def test_a_handler_calls_it_and_a_file_declares_it(server, broker, name, isolation, tmp_path):
    server(table("double", "double"))
    text = f'[queues.far]\nremote = "{name}.double"\nurl = "{broker.url}"\ncodec = "json"\n'
    (tmp_path / "file.toml").write_text(text)
    with tymeac.Scheduler.from_file(tmp_path / "file.toml") as scheduler:
        assert scheduler.add_queue("front", kit.ask, isolation=isolation)("far", [1]) == [1, 1]


def test_a_server_passes_requests_on_through_one(each_command, serve, broker, plain, name):
    far = f'[queues.far]\nremote = "{name}.double"\nurl = "{broker.url}"\ncodec = "json"\n'
    serve(table("double", "double", "process") + far, "--nats", broker.url)
    assert plain.call("far", 4).data == b"8"
    with tymeac.connect(name) as client:
        assert client["far"](5) == 10


def test_a_payload_over_the_brokers_limit_is_too_large(server, remote):
    server(table(handler="swell"))
    work = remote()
    for given, what in [("x" * (1 << 20), "input"), (1 << 20, "output")]:
        with pytest.raises(
            tymeac.TooLargeError, match=rf"{what} of 1048578 .* max_payload \(1048576"
        ):
            work(given)
    assert len(work(1_000_000)) == 1_000_000


def test_any_nats_service_can_stand_behind_it(plain, remote):
    async def answer(message):
        headers = {"Nats-Service-Error": "no such zone"} if message.data else None
        await plain.connection.publish(message.reply, b"\x80fine", headers=headers)

    plain.run(plain.connection.subscribe(plain.prefix + "work", cb=answer))
    plain.run(plain.connection.flush())
    work = remote(codec="bytes")
    assert plain.run(asyncio.wrap_future(work.submit(b""), loop=plain.loop)) == b"\x80fine"
    with pytest.raises(tymeac.HandlerError, match="no such zone"):
        plain.run(asyncio.wrap_future(work.submit(b"7"), loop=plain.loop))


def test_it_comes_back_with_its_broker(broker, remote, scheduler):
    broker.kill()
    work = remote()
    with pytest.raises(tymeac.StartupError, match="cannot connect to NATS"):
        work(1)
    broker.start(), kit.recovered(scheduler)
    with pytest.raises(tymeac.NoWorkerError, match="no server"):
        work(1)


def test_wrong_declarations_are_refused(scheduler):
    for target, options in [("rate", {}), ("a.b.c", {}), ("a.*", {}), ("a.b", {"codec": "pickle"})]:
        with pytest.raises(ValueError, match=r"NAME\.FUNCTION|cannot be a name|bytes or json"):
            scheduler.add_remote_queue("work", "nats://127.0.0.1:1", target, **options)


def test_a_c_host_has_them_too(server, broker, name, tmp_path):
    durable = table("version", "version", durable=True)
    served = server(
        table("double", "double")
        + table("audit", "audit")
        + table("crash", "crash", "process")
        + durable
    )
    source, library = Path(__file__).with_name("caller.c"), PREFIX / "lib"
    link = f"-L{library}", f"-Wl,-rpath,{library}", "-ltymeac"
    subprocess.run(["cc", *FLAGS, source, *link, "-o", tmp_path / "caller"], check=True)
    printed = subprocess.check_output([tmp_path / "caller", broker.url, name], text=True)
    assert printed.splitlines() == [
        "double OK 42",
        f"crash WORKER_CRASH {signal.SIGABRT:d}",
        "missing NO_WORKER 0",
        'audited OK {"given": 21, "double": 42, "crash": "WorkerCrashError"}',
        "post OK",
    ]
    until(lambda: stats_of(name, served, "version")["completed"] == 1)
