"""What happens when the host exits, is interrupted, is killed or forks."""

import os
import signal

import pytest


@pytest.mark.parametrize("last", ["pass", "del work, scheduler", "sys.exit(0)"])
def test_exit_without_shutdown_finishes_accepted_work(host, isolation, gate, last):
    source = f"""
        import atexit
        atexit.register(gate.open)  # It runs before Tymeac's, which was registered earlier.
        work = queue(gate.hold, close=gate.note)
        for n in range(20):
            work.post(n)
        {last}
        """
    assert host(source, isolation).finish() == (0, "", "")
    assert gate.notes() == [*map(str, range(20)), "None"]


def test_callbacks_run_before_exit(host, isolation):
    source = """
        request = queue(time.sleep).submit(0.05)
        request.add_done_callback(lambda _: (time.sleep(0.05), print("called")))
        """
    assert host(source, isolation).finish() == (0, "called\n", "")


def test_a_thread_can_make_requests_after_the_main_one_has_ended(host, isolation):
    source = """
        work = queue(abs)
        threading.Thread(target=lambda: (threading.main_thread().join(), print(work(-1)))).start()
        """
    assert host(source, isolation).finish() == (0, "1\n", "")


def test_workers_outlive_the_thread_that_started_them(host, isolation):
    source = """
        work, seen = queue(kit.worker), []
        starter = threading.Thread(target=lambda: seen.append(work()))
        starter.start()
        starter.join()
        kit.until(lambda: not os.path.exists(f"/proc/self/task/{starter.native_id}"))
        assert seen == [work()]
        """
    assert host(source, isolation).finish() == (0, "", "")


def test_a_daemon_thread_that_is_calling_does_not_spoil_the_exit(host, isolation):
    source = """
        work, calling = queue(abs), threading.Event()
        def keep_calling():
            while True:
                try:
                    work(1)
                except tymeac.ShutdownError:
                    pass
                calling.set()
        threading.Thread(target=keep_calling, daemon=True).start()
        calling.wait()
        """
    assert host(source, isolation).finish() == (0, "", "")


def test_a_daemon_thread_that_is_pickling_does_not_spoil_the_exit(host):
    source = """
        class Slow:
            def __reduce__(self): gate.hold()
        class Lingering:
            def __del__(self, sleep=time.sleep): sleep(0.1)
        sys.lingering = Lingering()
        threading.Thread(target=queue(id), args=[Slow()], daemon=True).start()
        gate.await_notes()
        """
    assert host(source, "process").finish() == (0, "", "")


@pytest.mark.parametrize("handler", ["threading.Event().wait", "gate.hold"])
def test_a_stuck_thread_does_not_hold_up_the_exit(host, handler):
    source = f"print(type(queue({handler}, run_timeout=0.05).submit().exception()).__name__)"
    assert host(source, "thread").finish() == (0, "RunTimeoutError\n", "")


def test_a_stuck_thread_may_return_during_finalisation(host):
    source = """
        class Late:
            def __del__(self, sleep=time.sleep, write=os.write, is_finalizing=sys.is_finalizing):
                self.lock.release()
                sleep(0.1)
                write(1, b"%r" % is_finalizing())
        sys.late = Late()
        sys.late.lock = threading.Lock()
        sys.late.lock.acquire()
        queue(sys.late.lock.acquire, run_timeout=0.05).submit().wait()
        """
    assert host(source, "thread").finish() == (0, "True", "")


WAITS = {
    "call": "work()",
    "result": "work.submit().result()",
    "a call inside with": "with scheduler: work.submit(); work()",
    "leaving with": "with scheduler: work.submit(); work.submit()",
    "waiting for room": "while True: work.submit()",
    "await": "import asyncio\nasync def main(): await work.submit()\nasyncio.run(main())",
}


@pytest.mark.parametrize("wait", WAITS)
def test_ctrl_c_gives_one_keyboard_interrupt_and_no_orphan(host, isolation, gate, wait):
    source = f"work = queue(gate.hold, capacity=2, when_full='wait')\n{WAITS[wait]}"
    running = host(source, isolation)
    gate.await_notes()
    os.killpg(running.pid, signal.SIGINT)
    status, _, errors = running.finish()  # The gate is still shut.
    assert status == -signal.SIGINT
    assert errors.splitlines().count("KeyboardInterrupt") == 1
    assert errors.endswith("KeyboardInterrupt\n")
    assert gate.notes() == ["held"]


def test_ctrl_c_ends_the_wait_at_exit(host, isolation, gate):
    source = """
        def interrupt():
            while True:
                try:
                    probe.post()
                except tymeac.ShutdownError:
                    return os.kill(os.getpid(), signal.SIGINT)
                time.sleep(0.002)
        probe = scheduler.add_queue("probe", int, isolation="thread")
        gate.occupy(queue(kit.apply))
        threading.Thread(target=interrupt, daemon=True).start()
        """
    status, _, errors = host(source, isolation).finish()
    assert status in (0, -signal.SIGINT)
    assert errors.count("Traceback") <= 1


def test_a_caught_ctrl_c_cancels_only_the_interrupted_call(host, gate):
    source = """
        work, other = queue(kit.apply), queue(os.getpid, "other")
        bystander = other()
        try:
            work(gate.hold)
        except KeyboardInterrupt:
            print(work(abs, -1), other() == bystander)
        """
    running = host(source, "process")
    gate.await_notes()
    os.killpg(running.pid, signal.SIGINT)
    assert running.finish() == (0, "1 True\n", "")


def test_a_killed_host_leaves_no_worker_or_descendant(host, gate):
    source = """
        import subprocess
        queue(abs, "idle")(1)
        queue(kit.apply, "hung").submit(lambda: (gate.note("hung"), kit.hang()))
        sleeper = "import kit, time; kit.Gate('gate').note('child'); time.sleep(100)"
        queue(subprocess.call)([sys.executable, "-c", sleeper])
        """
    running = host(source, "process")
    gate.await_notes(2)
    running.kill()
    assert running.finish() == (-signal.SIGKILL, "", "")


def test_a_forked_copy_is_told_so_and_can_start_its_own(host, isolation):
    source = """
        import warnings
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        work = queue(kit.apply)
        first, held = work(kit.worker), gate.occupy(work)
        if os.fork() == 0:
            for use in (lambda: work(abs, 1), lambda: work.post(abs, 1), held.result):
                try:
                    use()
                except tymeac.ForkedError as error:
                    print("forked", "start" in str(error))
            scheduler.start()
            assert work(kit.worker) != first
            sys.exit(7)
        assert os.waitstatus_to_exitcode(os.wait()[1]) == 7
        gate.open()
        assert (held.result(), work(kit.worker)) == ("held", first)
        """
    assert host(source, isolation).finish() == (0, "forked True\n" * 3, "")


def test_a_forked_copy_that_just_exits_disturbs_nothing(host, isolation):
    source = """
        import warnings
        warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
        work = queue(kit.worker)
        with scheduler:
            first = work()
            if (child := os.fork()) == 0:
                sys.exit()
            assert os.waitpid(child, 0)[1] == 0
            assert work() == first
        """
    assert host(source, isolation).finish() == (0, "", "")


def test_a_daemonic_process_can_be_a_host(host, isolation, gate):
    source = """
        import multiprocessing
        def main():
            queue(lambda: (time.sleep(0.05), gate.note("finished"))).post()
        child = multiprocessing.get_context("fork").Process(target=main, daemon=True)
        child.start()
        child.join()
        """
    assert host(source, isolation).finish() == (0, "", "")
    assert gate.notes() == ["finished"]


def test_a_host_that_ignores_sigchld_still_learns_how_a_worker_died(host):
    source = """
        signal.signal(signal.SIGCHLD, signal.SIG_IGN)
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)
        print(queue(os._exit).submit(3).exception().exit_code)
        """
    assert host(source, "process").finish() == (0, "3\n", "")


def test_what_is_printed_appears_once(host, isolation):
    source = """
        import atexit
        atexit.register(print, "atexit")
        print("host")
        work = queue(print, recycle_after=1)
        work("line")
        work("unfinished", end=" ")
        """
    status, output, errors = host(source, isolation).finish()
    assert (status, errors) == (0, "")
    assert sorted(output.split()) == ["atexit", "host", "line", "unfinished"]


@pytest.mark.parametrize("how", ["segfault", "exit(0)"])
def test_a_printed_line_survives_a_crash(host, how):
    source = f"queue(lambda: (print('last words'), kit.crash({how!r}))).submit().wait()"
    assert host(source, "process").finish()[:2] == (0, "last words\n")


def test_a_queue_recovers_from_a_lack_of_descriptors(host):
    source = """
        import contextlib, resource
        os.dup2(1, 200)  # Inheritable, and about to be above the limit.
        work = queue(abs)
        scheduler.start()
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        hoard = []
        with contextlib.suppress(OSError):
            while True:
                hoard.append(os.dup(1))
        error = work.submit(-1).exception()
        [os.close(fd) for fd in hoard]
        print(type(error).__name__, "Too many open files" in str(error))
        kit.until(lambda: kit.queue_stats(scheduler)["state"] == "normal")
        print(work(-1))
        """
    assert host(source, "process").finish() == (0, "StartupError True\n1\n", "")
