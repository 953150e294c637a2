"""A mistake gets an error that names its cause, and the nearest right name."""

import functools

import pytest
from kit import echo

import tymeac


def add(scheduler, name="other", handler=echo, isolation="thread", **options):
    return scheduler.add_queue(name, handler, isolation=isolation, **options)


@pytest.mark.parametrize(
    "mistake",
    [
        lambda it: it["resiez"],
        lambda it: it.set("resiez", max_workers=2),
        lambda it: it.add_function("other", ["resiez"]),
    ],
    ids=["lookup", "set", "add_function"],
)
def test_a_misspelt_name_gets_the_nearest_one(scheduler, mistake):
    add(scheduler, "resize")
    with pytest.raises(tymeac.NotFoundError, match=r'"resiez".*"resize"') as caught:
        mistake(scheduler)
    assert isinstance(caught.value, LookupError)


@pytest.mark.parametrize(
    ("wrong", "value", "right"),
    [
        ("max_worker", 2, "max_workers"),
        ("workers", 2, "_workers"),
        ("run_timout", "2s", "run_timeout"),
        ("keep_fd", [5], "keep_fds"),
    ],
)
def test_a_misspelt_option_gets_the_nearest_one(scheduler, wrong, value, right):
    with pytest.raises((TypeError, ValueError), match=f"{wrong}.*{right}"):
        add(scheduler, **{wrong: value})


def test_options_of_a_scheduler_and_a_request_get_the_nearest_one_too(scheduler):
    with pytest.raises(ValueError, match=r"max_paylod.*max_payload"):
        tymeac.Scheduler(max_paylod=1)
    with pytest.raises(ValueError, match=r"priorty.*priority"):
        add(scheduler).options(priorty=1)


def test_an_option_in_the_wrong_place_is_told_where_it_belongs(scheduler):
    with pytest.raises(ValueError, match=r"max_workers.*of a queue"):
        scheduler.set(max_workers=2)
    with pytest.raises(ValueError, match=r"max_payload.*of a scheduler"):
        add(scheduler, max_payload=2)


@pytest.mark.parametrize(
    ("option", "value", "words"),
    [
        ("max_workers", 0, "whole number"),
        ("max_workers", 1.5, "whole number"),
        ("max_workers", True, "bool"),
        ("min_workers", 2, "max_workers"),
        ("priority", 0, "from 1"),
        ("run_timeout", "2 fortnights", "250ms"),
        ("run_timeout", -1, "duration"),
        ("timeout", float("nan"), "duration"),
        ("timeout", [1], "list"),
        ("stack_size", "big", "MiB"),
        ("when_full", "block", "reject or wait"),
        ("isolation", "fibre", '"thread" or "process"'),
        ("handler", "echo", "callable"),
        ("open", 3, "callable"),
        ("name", "", "1 to 255"),
    ],
)
def test_a_wrong_value_is_explained_and_adds_no_queue(scheduler, option, value, words):
    with pytest.raises((TypeError, ValueError), match=f"{option}.*{words}"):
        add(scheduler, **{option: value})
    assert scheduler.stats()["queues"] == {}


def test_a_name_in_use_is_refused_and_keeps_its_handler(scheduler):
    add(scheduler, "resize")
    with pytest.raises(ValueError, match=r"resize.*already"):
        add(scheduler, "resize", abs)
    assert scheduler["resize"](-1) == -1


def test_isolation_has_no_default(scheduler):
    with pytest.raises(TypeError, match="isolation"):
        scheduler.add_queue("work", echo)


def test_the_decorator_asks_for_a_name_if_the_handler_has_none(scheduler):
    with pytest.raises(TypeError, match="name"):
        scheduler.queue(isolation="thread")(functools.partial(echo, 1))


def test_one_name_is_not_taken_for_a_list_of_letters(scheduler):
    with pytest.raises(TypeError, match=r"\['resize'\]"):
        scheduler.add_function("other", "resize")


def test_wrong_arguments_get_the_handlers_own_complaint(queue):
    with pytest.raises(TypeError, match=r"echo\(\).*'valeu'"):
        queue(echo)(valeu=1)


def test_a_closed_descriptor_cannot_be_kept(process_queue):
    with pytest.raises(ValueError, match=r"keep_fds.*999"):
        process_queue(echo, keep_fds=[999])(1)


def test_a_wrong_grace_leaves_the_scheduler_running(scheduler):
    work = add(scheduler)
    work(1)
    with pytest.raises(ValueError, match=r"grace.*soon"):
        scheduler.shutdown("soon")
    assert work(1) == 1


def test_there_is_no_job_outside_a_handler():
    with pytest.raises(RuntimeError, match="in a handler"):
        tymeac.job()
