"""A user's test module, whose handlers are defined in it."""

import logging
import os
from dataclasses import dataclass

import pytest

import tymeac

scheduler = tymeac.Scheduler()
setting = None


@dataclass
class Point:
    x: int


class RefusedError(Exception):
    pass


def mirror(point):
    assert point.x > 0
    return Point(-point.x)


def refuse():
    raise RefusedError


def configure(value):
    global setting
    setting = value


def read_setting():
    return setting


@scheduler.queue(isolation="process", max_workers=1)
def decorated(point):
    return mirror(point)


def test_a_class_of_the_module_goes_out_and_comes_back(executor):
    assert executor.submit(mirror, Point(1)).result() == Point(-1)


def test_an_exception_of_the_module_is_caught_as_itself(executor):
    with pytest.raises(RefusedError):
        executor.submit(refuse).result()


def test_an_assertion_in_a_handler_fails_its_future(executor):
    with pytest.raises(AssertionError) as caught:
        executor.submit(mirror, Point(0)).result()
    assert caught.traceback[-1].name == "mirror"
    assert "assert point.x > 0" in str(caught.traceback[-1].statement)


def test_a_function_of_conftest_and_a_closure_run(executor, from_conftest):
    assert executor.submit(from_conftest, 2).result() == 6
    assert executor.submit(lambda: mirror(Point(from_conftest(1)))).result() == Point(-3)


class TestInAClass:
    def double(self, number):
        return 2 * number

    def test_a_method_runs(self, executor):
        assert executor.submit(self.double, 2).result() == 4


def test_an_initializer_sets_a_global_of_the_module():
    with tymeac.ProcessPoolExecutor(1, initializer=configure, initargs=["set"]) as executor:
        assert executor.submit(read_setting).result() == "set"


def test_a_crash_fails_one_future(executor):
    with pytest.raises(tymeac.WorkerCrashError):
        executor.submit(os._exit, 1).result()
    assert executor.submit(mirror, Point(2)).result() == Point(-2)


def test_a_decorated_handler_runs():
    with scheduler:
        assert decorated(Point(1)) == Point(-1)


def test_a_workers_output_and_log_are_captured(capfd, caplog):
    with tymeac.ProcessPoolExecutor(1) as executor:
        executor.submit(print, "printed").result()
        executor.submit(logging.getLogger("app").warning, "logged").result()
    assert capfd.readouterr().out == "printed\n"
    assert caplog.messages == ["logged"]


def test_a_thread_sees_what_is_patched(monkeypatch):
    monkeypatch.setitem(globals(), "setting", "patched")
    with tymeac.ThreadPoolExecutor(1) as executor:
        assert executor.submit(read_setting).result() == "patched"
