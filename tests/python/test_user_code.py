"""User code that runs, blocks or forks at an awkward moment. A failure here is often a deadlock
with the GIL held, so each case is a program of its own."""

import pytest
from kit import IS_FREE_THREADED

needs_prompt_finalizers = pytest.mark.skipif(
    IS_FREE_THREADED, reason="with no GIL, an object is finalized by the thread that made it"
)


def test_a_finalizer_of_a_failed_open_may_let_go_of_the_gil(host):
    source = """
        class Connection:
            def __del__(self): time.sleep(0.05)
        attempts = []
        def connect():
            attempts.append(None)
            if len(attempts) == 1:
                connection = Connection()
                raise OSError("refused")
        request = queue(abs, open=connect).submit(-1)
        while not request.done():
            scheduler.stats()
        print(request.result())
        """
    assert host(source, "thread").finish() == (0, "1\n", "")


def test_a_request_can_be_cancelled_while_its_arguments_are_being_finalized(host):
    source = """
        class Argument:
            def __del__(self):
                other = threading.Thread(target=lambda: print(request.cancel()))
                other.start()
                other.join()
        work = queue(gate.hold)
        work.post()
        gate.await_notes()
        request = work.submit(Argument())
        print(request.cancel())
        gate.open()
        """
    assert host(source, "thread").finish() == (0, "True\nTrue\n", "")


def test_the_copy_made_by_a_handler_that_forks_runs_no_other_job(host, isolation, gate):
    source = """
        def handler(number):
            if number > 0:
                return gate.note(number)
            gate.hold(number)
            if copy := os.fork():
                os.waitpid(copy, 0)
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
        work = queue(handler)
        requests = [work.submit(number) for number in range(3)]
        gate.open()
        [request.result() for request in requests]
        """
    assert host(source, isolation).finish() == (0, "", "")
    assert gate.notes() == ["0", "1", "2"]


def test_a_subprocess_of_a_handler_can_be_terminated(host, isolation):
    source = """
        import subprocess
        def handler():
            with subprocess.Popen(["sleep", "10"]) as child:
                child.terminate()
                return child.wait()
        print(queue(handler)() == -signal.SIGTERM)
        """
    assert host(source, isolation).finish() == (0, "True\n", "")


def test_a_thread_that_outlasts_a_shutdown_is_not_waited_for_again_nor_given_a_twin(host):
    source = """
        work = queue(gate.hold)
        with scheduler:
            request = work.submit()
            gate.await_notes()
            scheduler.shutdown(grace=0)
        print(type(request.exception()).__name__)
        try:
            scheduler.start()
        except tymeac.ShutdownError:
            print("refused")
        gate.open()
        kit.until(lambda: not scheduler.stats()["queues"]["work"]["workers"])
        scheduler.start()
        work()
        """
    assert host(source, "thread").finish() == (0, "ShutdownError\nrefused\n", "")


def test_another_thread_takes_over_from_one_that_hangs_in_open(host):
    source = """
        attempts = []
        def connect():
            attempts.append(None)
            if len(attempts) == 1:
                gate.hold()
        work = queue(abs, open=connect, open_timeout=0.2)
        scheduler.set("work", max_workers=2)
        print(work(-1))
        gate.open()
        """
    assert host(source, "thread").finish() == (0, "1\n", "")


@needs_prompt_finalizers
def test_a_request_of_parts_can_be_cancelled_while_its_arguments_are_being_finalized(host):
    source = """
        is_finalizing = threading.Event()
        class Argument:
            def __del__(self):
                is_finalizing.set()
                gate.hold()
        queue(lambda _: has_submitted.wait(), "a")
        queue(lambda _: None, "b")
        has_submitted = threading.Event()
        request = scheduler.add_function("both", ["a", "b"]).submit(Argument())
        has_submitted.set()
        is_finalizing.wait()
        print(request.cancel())
        gate.open()
        """
    assert host(source, "thread").finish() == (0, "False\n", "")


def test_a_finalizer_may_use_the_scheduler_when_a_process_part_ends_last(host):
    source = """
        class Argument:
            def __reduce__(self): return int, ()
            def __del__(self):
                work.submit(0).running()
                scheduler.storage.add("finalized")
        work = queue(lambda _: time.sleep(0.001))
        scheduler.add_queue("here", lambda _: None, isolation="thread")
        both = scheduler.add_function("both", ["here", "work"])
        for number in range(100):
            request = both.submit(Argument())
            request.parts["here"].wait()
            while not request.done():
                number % 2 and scheduler.stats()
        print(kit.until(lambda: scheduler.storage.get("finalized") == 100))
        """
    assert host(source, "process").finish() == (0, "True\n", "")


def test_the_copy_made_by_a_coroutine_that_forks_runs_no_other_job(host, isolation, gate):
    source = """
        import asyncio, warnings
        async def handler(role):
            warnings.simplefilter("ignore", DeprecationWarning)  # About forking with threads.
            if role == "bystander":
                await gate.hold_async()
                return gate.note("ended")
            if copy := os.fork():
                return os.waitpid(copy, 0)[1]
            if role == "awaits":
                await asyncio.sleep(1)
        work = queue(handler)
        bystander = work.submit("bystander")
        gate.await_notes()
        print(work("returns"), work("awaits"))
        gate.open()
        bystander.result()
        """
    assert host(source, isolation).finish()[:2] == (0, "0 0\n")
    assert gate.notes() == ["held", "ended"]


@needs_prompt_finalizers
def test_a_finalizer_may_let_go_of_the_gil_while_cancelled_parts_are_swept(host):
    source = """
        class Result:
            def __del__(self):
                if not gate.is_open():
                    gate.open()
                    time.sleep(0.05)
        queue(Result, "first")
        later = queue(lambda *_: gate.hold(), "later")
        both = scheduler.add_function("both", ["first", "later"], after={"later": ["first"]})
        later.post()
        gate.await_notes()
        requests = [both.submit() for _ in range(1500)]
        kit.until(lambda: kit.queue_stats(scheduler, "first")["completed"] == 1500)
        while requests:
            requests.pop().cancel()
        print(gate.is_open())
        """
    assert host(source, "thread").finish() == (0, "True\n", "")
