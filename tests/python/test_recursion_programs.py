"""A `Scheduler` or a `Function` that a worker finds in a global stands for the host's.

How it gets there depends on how the program is laid out, so each test is a whole program.
"""

from textwrap import dedent, indent

import pytest


@pytest.fixture
def run(host, isolation, tmp_path):
    """Runs a script, beside a module `application` that can also use `ISOLATION`."""

    def run(script, application=""):
        prelude = f"import kit, tymeac\nISOLATION = {isolation!r}\n"
        (tmp_path / "application.py").write_text(prelude + dedent(application))
        status, _, errors = host(script, isolation).finish()
        assert status == 0 and not errors, errors

    return run


@pytest.mark.parametrize("guarded", [True, False], ids=["guarded", "unguarded"])
def test_a_scripts_globals_reach_the_host(run, guarded):
    definitions = """
        @scheduler.queue(isolation="thread")
        def host_pid():
            return os.getpid()

        @scheduler.queue(isolation=ISOLATION, max_workers=4)
        def factorial(n):
            scheduler.storage.add("calls", 1)
            return n * factorial(n - 1) if n else 1

        @scheduler.queue(isolation=ISOLATION)
        def outer():
            return host_pid(), scheduler["host_pid"](), tymeac.job().scheduler is scheduler

        scheduler.storage.add("calls", 100)
        """
    work = """
        assert outer() == (os.getpid(), os.getpid(), True)
        assert factorial(3) == 6
        assert scheduler.storage["calls"] == 104
        assert kit.queue_stats(scheduler, "factorial")["completed"] == 4
        """
    guard = 'if __name__ == "__main__":' if guarded else "if True:"
    run(dedent(definitions) + guard + indent(dedent(work), "    "))


def test_the_scheduler_of_an_imported_module_stands_for_the_hosts(run):
    run(
        """
        from application import outer, scheduler
        assert outer() == (os.getpid(), os.getpid(), True)
        assert kit.queue_stats(scheduler, "host_pid")["completed"] == 2
        """,
        application="""
        import os
        scheduler = tymeac.Scheduler()
        host_pid = scheduler.add_queue("host_pid", os.getpid, isolation="thread")
        hot = host_pid.options(priority=1)

        @scheduler.queue(isolation=ISOLATION)
        def outer():
            return host_pid(), hot(), tymeac.job().scheduler is scheduler
        """,
    )


def test_each_of_a_modules_two_schedulers_stands_for_its_own(run):
    run(
        """
        import application
        with application.first, application.second:
            assert application.in_first() == application.in_second() == (1, 2, 1, 2)
        """,
        application="""
        first, second = tymeac.Scheduler(), tymeac.Scheduler()
        one = first.add_queue("number", lambda: 1, isolation="thread")
        two = second.add_queue("number", lambda: 2, isolation="thread")
        first.storage["number"], second.storage["number"] = 1, 2

        def both():
            return one(), two(), first.storage["number"], second.storage["number"]

        in_first = first.add_queue("both", both, isolation=ISOLATION)
        in_second = second.add_queue("both", both, isolation=ISOLATION)
        """,
    )


def test_what_a_module_does_at_import_is_not_done_again_to_the_host(run):
    run(
        """
        from application import read, scheduler
        scheduler.storage["mode"] = "changed"
        scheduler.set("read", wait_lists=4)
        assert [read(), read()] == [{"imports": 1, "mode": "changed"}] * 2
        assert kit.queue_stats(scheduler, "read")["waiting"] == [0] * 4
        assert scheduler.wait_for("imported").result() == 1
        assert not scheduler.wait_for("imported").wait(kit.MOMENT)
        """,
        application="""
        scheduler = tymeac.Scheduler()
        scheduler.storage["mode"] = "default"
        scheduler.storage.add("imports", 1)
        scheduler.notify("imported", 1)

        def read_storage():
            return dict(scheduler.storage)

        read = scheduler.add_queue("read", read_storage, isolation=ISOLATION, recycle_after=1)
        scheduler.set("read", wait_lists=3)
        """,
    )


def test_a_module_that_starts_its_scheduler_at_import_starts_nothing_in_a_worker(run, gate):
    run(
        """
        import application
        assert application.work() == 1
        application.scheduler.shutdown()
        """,
        application="""
        gate = kit.Gate("gate")
        scheduler = tymeac.Scheduler()
        inner = scheduler.add_queue(
            "inner", kit.echo, isolation="thread", min_workers=1, open=lambda: gate.note("open")
        )

        @scheduler.queue(isolation=ISOLATION)
        def work():
            return inner(1)

        scheduler.start()
        """,
    )
    assert gate.notes() == ["open"]


def test_a_module_that_a_job_imports_later_stands_for_the_hosts_too(run):
    run(
        """
        import application

        def use():
            from application import host_pid, scheduler
            return host_pid(), scheduler.storage["imports"]

        with application.scheduler:
            assert queue(use)() == (os.getpid(), 1)
        """,
        application="""
        import os
        scheduler = tymeac.Scheduler()
        scheduler.storage.add("imports", 1)
        host_pid = scheduler.add_queue("host_pid", os.getpid, isolation="thread")
        """,
    )


def test_a_handler_reaches_another_scheduler_which_only_a_thread_can_start(run):
    run(
        """
        other = tymeac.Scheduler()
        host_pid = other.add_queue("host_pid", os.getpid, isolation="thread")
        work = queue(lambda: kit.attempt(host_pid))
        assert work() == (os.getpid() if ISOLATION == "thread" else ValueError)
        other.start()
        assert work() == os.getpid()
        """
    )


def test_a_scheduler_that_a_job_makes_is_its_own(run):
    run(
        """
        def use():
            with tymeac.Scheduler() as own:
                return own.add_queue("pid", os.getpid, isolation="thread")() == os.getpid()

        assert queue(use)()
        assert list(scheduler) == ["work"]
        """
    )


def test_a_handler_may_be_the_first_in_its_worker_to_import_a_module_of_queues(run, tmp_path):
    (tmp_path / "extras.py").write_text(
        "from application import scheduler\n"
        "scheduler.storage.add('imports')\n"
        "double = scheduler.add_queue('double', lambda n: 2 * n, isolation='thread')\n"
    )
    run(
        """
        import application, extras
        assert application.work(21) == 42
        assert application.scheduler.storage["imports"] == 1
        """,
        application="""
        scheduler = tymeac.Scheduler()

        def import_late(number):
            import extras
            return extras.double(number)

        work = scheduler.add_queue("work", import_late, isolation=ISOLATION)
        """,
    )
