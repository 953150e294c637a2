"""A host that is interrupted, forks or exits in the middle of a reload."""

from textwrap import dedent

import pytest
from plugin_kit import build_version

PRELUDE = """
    work = scheduler.add_plugin_queue("work", "old.so", "serve", isolation=ISOLATION, max_workers=2)

    def occupy():
        work.post(b"hold")
        kit.until(lambda: "held" in scheduler.storage)

    def interrupt_reload(is_time):
        def interrupt():
            kit.until(is_time)
            os.killpg(0, signal.SIGINT)

        threading.Thread(target=interrupt).start()
        try:
            scheduler.reload("work", "new.so")
        except KeyboardInterrupt:
            print("interrupted", end=" ")

    def show_version_and_then_after_a_reload():
        print(int(work(b"")), end=" ")
        scheduler.reload("work")
        print(int(work(b"")), flush=True)
    """


@pytest.fixture
def output_of(host, isolation, tmp_path):
    """Runs a host that has version 1 in "old.so", and version 2 with `options` in "new.so"."""

    def run(source, *options):
        build_version(tmp_path / "old.so", 1)
        build_version(tmp_path / "new.so", 2, *options)
        status, output, errors = host(dedent(PRELUDE) + dedent(source), isolation).finish()
        assert (status, errors) == (0, "")
        return output

    return run


@pytest.mark.parametrize("isolation", ["process"])
def test_ctrl_c_while_the_new_code_loads_keeps_the_old(output_of):
    source = """
        def count_templates():
            return sum(it.parent == os.getpid() for it in kit.processes())
        work(b"")
        interrupt_reload(lambda: count_templates() == 2)
        kit.until(lambda: count_templates() == 1)
        show_version_and_then_after_a_reload()
        """
    assert output_of(source, "-DON_LOAD=hang") == "interrupted 1 1\n"


def test_ctrl_c_while_the_new_code_opens_keeps_the_old(output_of):
    source = """
        interrupt_reload(lambda: "held" in scheduler.storage)
        scheduler.storage.add("gate", 1)
        kit.until(lambda: "closed 2" in scheduler.storage)
        show_version_and_then_after_a_reload()
        """
    assert output_of(source, "-DON_OPEN=hold") == "interrupted 1 1\n"


def test_ctrl_c_after_the_new_code_has_opened_keeps_that_and_its_library(output_of):
    source = """
        occupy()
        interrupt_reload(lambda: "idle" in kit.worker_states(scheduler))
        scheduler.storage.add("gate", 1)
        kit.until(lambda: "closed 1" in scheduler.storage)
        show_version_and_then_after_a_reload()
        """
    assert output_of(source) == "interrupted 2 2\n"


def test_a_copy_that_is_forked_during_a_reload_can_reload_for_itself(output_of):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        occupy()
        threading.Thread(target=scheduler.reload, args=["work", "new.so"]).start()
        kit.until(lambda: "idle" in kit.worker_states(scheduler))
        if os.fork() == 0:
            signal.alarm(kit.PATIENCE)
            scheduler.start()
            scheduler.reload("work", "new.so")
            print(int(work(b"")), flush=True)
            scheduler.shutdown()
            os._exit(0)
        print(os.wait()[1])
        scheduler.storage.add("gate", 1)
        """
    assert output_of(source) == "2\n0\n"


def test_a_daemon_thread_that_is_reloading_does_not_spoil_the_exit(output_of):
    source = """
        def keep_reloading():
            while True:
                kit.attempt(scheduler.reload, "work")
        work(b"")
        threading.Thread(target=keep_reloading, daemon=True).start()
        kit.until(lambda: scheduler.storage["opened 1"] > 2)
        """
    assert output_of(source) == ""
