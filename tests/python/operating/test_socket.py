"""Who can reach a scheduler's socket, and what they cannot do to it."""

import contextlib
import os
import random
import resource
import signal
import socket
import threading

import kit
import pytest
from kit import PATIENCE, queue_stats, until
from operator_kit import NAPS, dial, socket_of

import tymeac

NOBODY = 65534

needs_root = pytest.mark.skipif(
    os.geteuid() != 0 and not os.environ.get("CI"), reason="only root can become another user"
)


def is_listening(name):
    try:
        tymeac.connect(name).shutdown()
    except tymeac.NotFoundError:
        return False
    return True


def test_it_listens_while_it_runs_unless_told_not_to(scheduler, name):
    assert not is_listening(name)
    scheduler.start()
    assert is_listening(name)
    with pytest.raises(ValueError, match="while the scheduler is running"):
        scheduler.set(listen=False)
    scheduler.shutdown()
    assert not is_listening(name)
    with tymeac.Scheduler(name, listen=False):
        assert not is_listening(name)


HOST_WITH_A_COPY = """
import contextlib, os, resource, sys, time, tymeac
scheduler = tymeac.Scheduler(sys.argv[1])
scheduler.add_queue("work", abs, isolation="process", min_workers=1)
scheduler.start()
if sys.argv[2:] == ["True"]:
    scheduler["work"](0)
    resource.setrlimit(resource.RLIMIT_NOFILE, (100, 100))
    with contextlib.suppress(OSError):
        while os.dup(0):
            pass
if os.fork() == 0:
    sys.stdin.read()
    os._exit(0)
os.closerange(90, 100)
print("started")
time.sleep(60)
"""


@pytest.mark.parametrize("is_out_of_descriptors", [False, True])
def test_a_crash_leaves_nothing_even_if_a_forked_copy_lives_on(
    program, name, is_out_of_descriptors
):
    host = program(HOST_WITH_A_COPY, name, is_out_of_descriptors)
    host.stdout.readline()
    assert is_listening(name)
    host.kill(), host.wait()
    with pytest.raises(ValueError, match="unpack"):
        socket_of(host.pid)


AS_ANOTHER_USER = f"""
import os, socket, sys, tymeac
os.seteuid({NOBODY})
address = "\\0" + sys.argv[2]
"""


@needs_root
def test_another_user_is_hung_up_on(scheduler, program):
    scheduler.start()
    source = """
with socket.socket(socket.AF_UNIX) as connection:
    connection.connect(address)
    print(connection.recv(100))
try:
    tymeac.connect(sys.argv[1])
except tymeac.NotFoundError as error:
    print(error)
"""
    stranger = program(AS_ANOTHER_USER + source, scheduler.name, socket_of(os.getpid())[1:])
    heard, refusal = stranger.stdout.read().splitlines()
    assert heard == "b''"
    assert "of this user" in refusal


@needs_root
def test_another_users_socket_of_the_same_name_is_not_trusted(scheduler, program, name):
    scheduler.start()
    address = socket_of(os.getpid())
    with dial(os.getpid()) as connection:
        greeting = connection.recv(1000)
    scheduler.shutdown()
    source = """
with socket.socket(socket.AF_UNIX) as door:
    door.bind(address), door.listen(), print("listening")
    while True:
        with door.accept()[0] as guest:
            guest.send(bytes.fromhex(sys.argv[1]), socket.MSG_NOSIGNAL) if input() else 0
"""
    impostor = program(AS_ANOTHER_USER + source, greeting.hex(), address[1:])
    impostor.stdout.readline()
    print("greet\n" * 10, file=impostor.stdin, flush=True)
    assert not is_listening(name)


def test_nonsense_and_silence_disturb_nobody(scheduler, client, queue):
    work, chance = queue(kit.echo), random.Random(7)
    with contextlib.ExitStack() as stack:
        for size in [0, 1, 3, 8, 9, 20, 100, 5000] * 10:
            rude = stack.enter_context(dial(os.getpid()))
            prefix = chance.choice([b"", size.to_bytes(8, "little"), b"\xff" * 8])
            with contextlib.suppress(ConnectionError):
                rude.sendall(prefix + chance.randbytes(size), socket.MSG_NOSIGNAL)
            assert work(size) == client["work"](size) == size
        scheduler.shutdown(PATIENCE)


HOARDER = """
import os, signal, sys, tymeac
work = tymeac.connect(sys.argv[1])["work"]
requests = [work.submit(1 << 20) for _ in range(50)]
os.kill(os.getpid(), signal.SIGSTOP)
print(sum(len(it.result()) for it in requests) >> 20)
"""


@pytest.mark.parametrize("goes_on", [True, False])
def test_a_client_that_reads_nothing_holds_up_nothing(scheduler, client, queue, program, goes_on):
    queue(bytes), scheduler.pause("work")
    hoarder = program(HOARDER, scheduler.name)
    until(lambda: kit.process_status(hoarder.pid, "State") == "T")
    scheduler.resume("work")
    assert client["work"](3) == bytes(3)
    until(lambda: queue_stats(scheduler)["completed"] == 51)
    if goes_on:
        hoarder.send_signal(signal.SIGCONT)
        assert hoarder.stdout.read() == "50\n"
    scheduler.shutdown()


def test_a_client_is_admitted_once_the_host_has_a_descriptor_again(serve, name):
    host = serve(NAPS).process.pid
    limits = resource.prlimit(host, resource.RLIMIT_NOFILE)
    resource.prlimit(host, resource.RLIMIT_NOFILE, (3, limits[1]))
    threading.Timer(0.3, resource.prlimit, (host, resource.RLIMIT_NOFILE, limits)).start()
    assert is_listening(name)


def test_a_client_too_many_is_told_so(serve, command, name):
    most = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    host = serve(NAPS).process.pid
    with contextlib.ExitStack() as stack:
        for _ in range(1024):
            assert stack.enter_context(dial(host)).recv(1)
        assert "too many clients" in command.fails(4, "status", name)


def test_a_host_that_is_stopped_is_reported_and_not_waited_for(program, command, name):
    host = program(HOST_WITH_A_COPY, name)
    host.stdout.readline()
    kit.stop(host.pid)
    [found] = [it for it in command.json("status") if it["pid"] == host.pid]
    assert "does not answer" in found["error"]
