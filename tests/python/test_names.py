"""Finding a scheduler by its name."""

import gc
import weakref

import pytest
from kit import apply, assert_collected, attempt, echo

import tymeac


def test_a_name_is_enough_to_keep_a_scheduler_until_its_shutdown():
    tymeac.Scheduler("kept by name").add_queue("echo", echo, isolation="thread")
    gc.collect()
    assert tymeac.get("kept by name")["echo"](1) == 1
    reference = weakref.ref(tymeac.get("kept by name"))
    tymeac.get("kept by name").shutdown()
    assert_collected(reference)
    assert attempt(tymeac.get, "kept by name") is tymeac.NotFoundError


def test_the_newest_is_found():
    with tymeac.Scheduler("twice") as old:
        with tymeac.Scheduler("twice") as new:
            assert tymeac.get("twice") is new
        assert tymeac.get("twice") is old


def test_a_misspelt_name_gets_the_nearest():
    with tymeac.Scheduler("imaging"), pytest.raises(tymeac.NotFoundError, match='mean "imaging"'):
        tymeac.get("imagnig")
    with pytest.raises(TypeError, match="a str"):
        tymeac.get(None)


def test_a_handler_finds_the_hosts(queue):
    with tymeac.Scheduler("elsewhere") as other:
        other.add_queue("echo", echo, isolation="thread")
        work = queue(apply)
        assert work(lambda: tymeac.get("elsewhere")["echo"](1)) == 1
        assert work(attempt, tymeac.get, "nowhere") is tymeac.NotFoundError


def test_a_module_can_find_it_as_a_worker_imports_it(host, tmp_path):
    (tmp_path / "handlers.py").write_text(
        "import tymeac\napp = tymeac.get('app')\ndef count(): return app.storage.add('jobs')\n"
    )
    program = """
        with tymeac.Scheduler("app") as app:
            import handlers
            count = app.add_queue("count", handlers.count, isolation=ISOLATION)
            print(count(), app.storage["jobs"])
    """
    assert host(program, "process").finish() == (0, "1 1\n", "")
