"""What worker processes print and warn, on its way to the host's streams."""

from textwrap import dedent

import pytest


def test_what_a_job_prints_or_warns_appears_once_though_it_crashes(host):
    source = """
        import warnings
        def speak():
            print("out")
            print("err", file=sys.stderr)
            with warnings.catch_warnings():
                warnings.simplefilter("always")
                warnings.warn_explicit("beware", UserWarning, "file", 1)
            kit.crash("abort")
        print("host", end=" ", flush=True)
        queue(speak).submit().exception()
        """
    assert host(source, "process").finish() == (
        0,
        "host out\n",
        "err\nfile:1: UserWarning: beware\n",
    )


def test_the_lines_of_several_workers_arrive_whole_and_in_order(host):
    source = """
        def speak(name):
            for n in range(3000):
                os.write(2, f"{name} {n} {'.' * 50}\\n".encode())
        work = scheduler.add_queue("work", speak, isolation=ISOLATION, max_workers=3)
        list(work.map("abc"))
        """
    status, _, errors = host(source, "process").finish()
    assert (status, len(errors.splitlines())) == (0, 9000)
    for name in "abc":
        lines = [line for line in errors.splitlines() if line.startswith(name)]
        assert lines == [f"{name} {n} {'.' * 50}" for n in range(3000)]


def test_what_close_and_a_workers_child_print_is_not_lost(host):
    source = """
        queue(os.system, close=lambda _: os.write(2, b"no newline"))("echo child >&2")
        """
    assert host(source, "process").finish() == (0, "", "child\nno newline")


UNREAD = """
    unread, pipe = os.pipe()
    original = os.dup(2)
    os.dup2(pipe, 2)
    def flood():
        for _ in range(100):
            os.write(2, b"x" * 9999 + b"\\n")
    work = scheduler.add_queue("work", kit.apply, isolation=ISOLATION, max_workers=2)
    work(int)
    """


def test_a_standard_error_that_nobody_reads_blocks_only_those_that_write(host):
    source = """
        scheduler.set("work", run_timeout=0.3)
        error = work.submit(flood).exception()
        print(type(error).__name__, "flood" in error.stack)
        scheduler.set("work", run_timeout=None)
        print(work.submit(kit.crash, "abort").exception().signal, work(abs, -1))
        scheduler.shutdown()
        """
    finished = host(dedent(UNREAD) + dedent(source), "process").finish()
    assert finished == (0, "RunTimeoutError True\n6 1\n", "")


def test_a_standard_error_that_nobody_reads_does_not_hold_up_silent_jobs(host):
    source = """
        scheduler.set("work", max_workers=1)
        os.set_blocking(pipe, False)
        os.write(pipe, bytes(1_000_000))
        os.set_blocking(pipe, True)
        for size in (40_000, 40_000, 10):
            work(os.write, 2, bytes(size))
        for _ in range(1000):  # Even a brief wait after each would outlast the test's patience.
            work(time.sleep, 0)
        """
    assert host(dedent(UNREAD) + dedent(source), "process").finish() == (0, "", "")


def test_a_standard_error_that_is_read_late_loses_nothing(host):
    source = """
        request, left = work.submit(flood), 1_000_000
        print(request.wait(kit.MOMENT))
        while left:
            left -= len(os.read(unread, left))
        print(request.result())
        """
    assert host(dedent(UNREAD) + dedent(source), "process").finish() == (0, "False\nNone\n", "")


@pytest.mark.parametrize(
    "loss",
    [
        "os.close(2)",
        "a, b = os.pipe(); os.dup2(b, 2); os.close(a)",
        "os.dup2(os.open('/dev/full', os.O_WRONLY), 2)",
        "os.dup2(os.open('/dev/null', os.O_RDONLY), 2)",
    ],
    ids=["closed", "broken pipe", "full disk", "not for writing"],
)
def test_a_standard_error_that_takes_nothing_costs_no_job_and_no_last_words(host, loss):
    source = f"""
        {loss}
        work = queue(kit.apply)
        print(work(lambda: os.write(2, bytes(1_000_000))))
        print(work.submit(lambda: os.write(2, b"last") and kit.crash("abort")).exception().stderr)
        """
    assert host(source, "process").finish() == (0, "1000000\nlast\n", "")


def test_a_job_cannot_use_up_the_hosts_standard_input(host):
    source = """
        reader, writer = os.pipe()
        os.write(writer, b"the host's")
        os.dup2(reader, 0)
        print(queue(os.read)(0, 4), os.read(0, 100))
        """
    assert host(source, "process").finish() == (0, """b'' b"the host's"\n""", "")
