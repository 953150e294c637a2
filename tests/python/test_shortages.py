"""With no descriptor, process or memory left, or under a file size limit, a request gets a named
error, and the queue recovers once the shortage is over."""

from textwrap import dedent

import pytest

PRELUDE = """
import contextlib, resource
from resource import RLIMIT_AS, RLIMIT_FSIZE, RLIMIT_NOFILE, RLIMIT_NPROC

MiB = 1 << 20
SHORTAGES = tymeac.OverloadedError, tymeac.StartupError, tymeac.NoWorkerError

@contextlib.contextmanager
def limit(kind, value, pid=0):
    old = resource.prlimit(pid, kind)
    resource.prlimit(pid, kind, (value, old[1]))
    try:
        yield
    finally:
        resource.prlimit(pid, kind, old)

@contextlib.contextmanager
def spare_descriptors(count):
    with limit(RLIMIT_NOFILE, 64), contextlib.ExitStack() as stack:
        hoard = []
        with contextlib.suppress(OSError):
            while True:
                hoard.append(os.dup(0))
        [os.close(fd) for fd in hoard[:count]]
        [stack.callback(os.close, fd) for fd in hoard[count:]]
        yield

def spare_memory(size, pid):
    return limit(RLIMIT_AS, int(kit.process_status(pid, "VmSize")) * 1024 + size, pid)

@contextlib.contextmanager
def shortage(cause, kinds=SHORTAGES):
    try:
        yield
    except kinds as error:
        assert cause in f"{type(error).__name__}: {error}".lower(), repr(error)
    else:
        raise AssertionError("it did not fail")

def assert_recovery():
    kit.recovered(scheduler)
    assert work(abs, -1) == 1

work = queue(kit.apply)
"""


@pytest.fixture
def check(hard_host):
    def run(source, isolation="process"):
        status, _, errors = hard_host(PRELUDE + dedent(source), isolation).finish()
        assert status == 0 and "Traceback" not in errors, errors

    return run


def test_a_start_with_too_few_descriptors_fails_cleanly_at_each_step(check):
    check("""
        with scheduler:
            work(int)  # Python's own imports need descriptors too.
        before, results = os.listdir("/proc/self/fd"), []
        while 1 not in results:
            with spare_descriptors(len(results)):
                results.append(kit.attempt(lambda: (scheduler.start(), work(abs, -1))[1]))
            scheduler.shutdown()
            assert os.listdir("/proc/self/fd") == before
        assert results[:-1] and set(results[:-1]) <= set(SHORTAGES), results
        """)


@pytest.mark.parametrize(
    ("kind", "value", "cause"), [("NOFILE", 4, "too many open files"), ("NPROC", 0, "unavailable")]
)
def test_a_queue_recovers_from_a_shortage_in_its_template(check, kind, value, cause):
    check(f"""
        hardship.drop_privileges_but_for_files()  # Root has no limit on processes.
        with limit(RLIMIT_{kind}, {value}, work(os.getppid)), shortage({cause!r}):
            for _ in range(5):  # The template may have a worker in stock.
                work(kit.retire)
        assert_recovery()
        """)


def test_a_queue_recovers_from_the_hosts_lack_of_processes_and_threads(check, isolation):
    source = """
        hardship.drop_privileges_but_for_files()  # Root has no limit on processes.
        with limit(RLIMIT_NPROC, 0), shortage("unavailable"):
            work(int)
        scheduler.start()
        assert_recovery()
        """
    check(source, isolation)


@pytest.mark.parametrize("side", ["os.getpid()", "work(os.getpid)"])
@pytest.mark.parametrize("spare", [16, 116])
def test_a_payload_for_which_there_is_no_memory_fails_alone(check, side, spare):
    """A payload is copied more than once, and each amount of spare memory fails another copy."""
    check(f"""
        data, first = bytes(100 * MiB), work(os.getpid)
        with spare_memory({spare} * MiB, {side}):
            for request in ((len, data), (bytes, len(data))):
                with shortage("memory", (*SHORTAGES, MemoryError, TypeError)):
                    work(*request)
            assert work(os.getpid) == first
        assert work(kit.echo, data) == data
        """)


def test_a_file_size_limit_that_leaves_no_room_for_a_channel_is_named(check):
    check("""
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        with limit(RLIMIT_FSIZE, 0), shortage("file size limit"):
            work(int)
        scheduler.start()
        assert_recovery()
        """)


def test_a_payload_past_the_file_size_limit_fails_alone(check):
    check("""
        signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
        data, first = bytes(20 * MiB), work(os.getpid)
        with limit(RLIMIT_FSIZE, 16 * MiB), limit(RLIMIT_FSIZE, 16 * MiB, first):
            for request in ((len, data), (bytes, len(data))):
                with shortage("file size limit"):
                    work(*request)
            assert work(bytes, MiB) == bytes(MiB)
        assert work(kit.echo, data) == data and work(os.getpid) == first
        """)


def test_a_thread_queue_s_first_pickle_needs_no_descriptor(check):
    source = """
        work(int)
        with spare_descriptors(0):
            scheduler.storage["key"] = range(3)
            assert scheduler.storage["key"] == range(3)
        """
    check(source, "thread")
