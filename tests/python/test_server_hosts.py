"""Hosts that live as servers do: they detach, fork pools, reap, and hold sockets and signals."""

import os
import signal
import socket

import pytest
from kit import echo

ALLOW_FORKS = """
        import warnings
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)"""


def test_a_host_that_becomes_a_daemon_starts_afresh_and_its_old_workers_end(host, isolation):
    source = f"""{ALLOW_FORKS}
        work = queue(os.getpid)
        first = work()
        for _ in range(2):
            if os.fork():
                os._exit(0)
            os.setsid()
        kit.until(lambda: not kit.is_alive(first))
        assert kit.attempt(work) is tymeac.ForkedError
        scheduler.start()
        print(work() != first)
        """
    assert host(source, isolation).finish() == (0, "True\n", "")


def test_each_process_of_a_forked_pool_has_workers_of_its_own(host, isolation):
    source = f"""{ALLOW_FORKS}
        import multiprocessing
        def serve():
            assert kit.attempt(work, kit.worker) is tymeac.ForkedError
            scheduler.start()
            assert work(kit.worker) != first
        work = queue(kit.apply)
        first, held = work(kit.worker), gate.occupy(work)
        pool = [multiprocessing.get_context("fork").Process(target=serve) for _ in range(3)]
        [process.start() for process in pool]
        [process.join() for process in pool]
        gate.open()
        print([process.exitcode for process in pool], held.result(), work(kit.worker) == first)
        """
    assert host(source, isolation).finish() == (0, "[0, 0, 0] held True\n", "")


def test_a_killed_host_leaves_no_worker_even_if_a_copy_of_it_lives_on(host, gate):
    source = f"""{ALLOW_FORKS}
        work = queue(kit.apply)
        child = work(kit.spawn, "sleep", "100", setsid=True)
        family = [work(os.getpid), work(os.getppid), child]
        gate.occupy(work)
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        print(kit.until(lambda: not any(map(kit.is_alive, family))))
        """
    assert host(source, "process").finish() == (-signal.SIGKILL, "True\n", "")


def test_a_host_that_is_killed_while_its_template_hangs_in_loading_leaves_nothing(host, gate):
    source = """
        class Slow:
            def __call__(self): ...
            def __reduce__(self): return gate.hold, ()
        queue(Slow())()
        """
    running = host(source, "process")
    gate.await_notes()
    running.kill()
    assert running.finish() == (-signal.SIGKILL, "", "")


REAPERS = {
    "a handler": "signal.signal(signal.SIGCHLD, lambda *_: reap(os.WNOHANG))",
    "a thread": "threading.Thread(target=lambda: kit.until(lambda: reap(0)), daemon=True).start()",
}


@pytest.mark.parametrize("reaper", REAPERS)
def test_a_host_may_reap_every_child(host, reaper):
    source = f"""
        def reap(options):
            kit.attempt(os.waitpid, -1, options)
        {REAPERS[reaper]}
        work = queue(kit.apply)
        print([work.submit(os._exit, n).exception().exit_code for n in range(3)])
        pid = work(os.getpid)
        os.kill(work(os.getppid), signal.SIGKILL)
        kit.until(lambda: not kit.is_alive(pid))
        print(work(abs, -1))
        """
    assert host(source, "process").finish() == (0, "[0, 1, 2]\n1\n", "")


def test_writing_to_a_dead_worker_or_template_raises_no_sigpipe(host):
    source = """
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        work, other = queue(kit.apply), queue(bytes, "other")
        def ask_and_die():
            requests = [other.submit(1 << 20) for _ in range(10)]
            kit.crash("kill")
        print({work.submit(ask_and_die).exception().signal for _ in range(5)})
        template, request = work(os.getppid), gate.occupy(work)
        os.kill(template, signal.SIGKILL)
        request.cancel(force=True)
        print(work(abs, -1))
        """
    assert host(source, "process").finish() == (0, "{9}\n1\n", "")


def test_the_hosts_handlers_and_mask_are_untouched(host, isolation):
    source = """
        def state():
            fields = ("SigBlk", "SigIgn", "SigCgt")
            return [kit.process_status(os.getpid(), field) for field in fields]
        # The C library takes a signal for itself with the first thread.
        threading.Thread().start()
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGUSR2])
        before = state()
        with scheduler:
            queue(abs, run_timeout=60)(1)
            assert state() == before
        assert state() == before
        """
    assert host(source, isolation).finish() == (0, "", "")


def test_a_signal_that_the_host_has_blocked_waits_for_it(host, isolation):
    source = """
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
        work, called = queue(kit.apply, run_timeout=60), threading.Event()
        gate.occupy(work).add_done_callback(lambda _: called.set())
        gate.open()
        called.wait()
        os.kill(os.getpid(), signal.SIGTERM)
        print(work(abs, -1), signal.sigwait([signal.SIGTERM]).name)
        """
    assert host(source, isolation).finish() == (0, "1 SIGTERM\n", "")


def test_a_stream_of_signals_cuts_no_call_or_wait_short(host, isolation):
    source = """
        caught = []
        signal.signal(signal.SIGALRM, lambda *_: caught.append(1))
        signal.setitimer(signal.ITIMER_REAL, 0.001, 0.001)
        work = queue(kit.apply, recycle_after=10)
        held, began = gate.occupy(work), time.monotonic()
        assert not held.wait(0.05) and time.monotonic() - began >= 0.05
        gate.open()
        assert [work(time.sleep, 0.002) for _ in range(30)] == [None] * 30
        scheduler.shutdown()
        signal.setitimer(signal.ITIMER_REAL, 0)
        assert caught
        """
    assert host(source, isolation).finish() == (0, "", "")


def test_a_host_may_have_closed_its_standard_streams(host, isolation, gate):
    source = """
        def chatter(n):
            for fd in (1, 2):
                kit.attempt(os.write, fd, b"a line of some length\\n")
            return n
        os.closerange(0, 3)
        with scheduler:
            results = list(queue(chatter, recycle_after=2).map(range(5)))
        gate.note(results)
        """
    assert host(source, isolation).finish() == (0, "", "")
    assert gate.notes() == ["[0, 1, 2, 3, 4]"]


def test_workers_do_not_keep_the_hosts_address_in_use(process_queue):
    with socket.socket(socket.AF_UNIX) as listener, socket.socket(socket.AF_UNIX) as successor:
        listener.bind("")  # The kernel picks an unused name.
        listener.listen()
        listener.set_inheritable(True)
        address = listener.getsockname()
        process_queue(echo)(1)
        with pytest.raises(OSError, match="in use"):
            successor.bind(address)
        listener.close()
        successor.bind(address)


def open_files_and_write(fd):
    """Were the number free, one of these files would get it."""
    for _ in range(fd):
        os.open(os.devnull, os.O_WRONLY)
    os.write(fd, b"from the handler")


def test_a_handlers_write_to_the_hosts_log_fails_and_lands_nowhere(process_queue, tmp_path):
    with open(tmp_path / "log", "wb") as log:
        os.set_inheritable(log.fileno(), True)
        with pytest.raises(OSError, match="Bad file descriptor"):
            process_queue(open_files_and_write)(log.fileno())
    assert (tmp_path / "log").read_bytes() == b""


@pytest.mark.parametrize("ending", ["None", "kit.crash('segfault')", "kit.crash('kill')"])
def test_a_warning_and_a_line_on_standard_error_appear_once(host, ending):
    source = f"""
        def complain():
            import warnings
            warnings.simplefilter("default")
            warnings.warn("TAKE CARE".lower())
            print("LAST WORDS".lower(), file=sys.stderr)
            {ending}
        queue(complain).submit().wait()
        """
    status, _, errors = host(source, "process").finish()
    assert (status, errors.count("take care"), errors.count("last words")) == (0, 1, 1)
