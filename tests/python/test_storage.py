"""The common storage, from the host and from workers."""

import threading
from collections.abc import MutableMapping

import pytest
from kit import apply, outcome

import tymeac


@pytest.fixture(params=["host", "thread", "process"])
def use(request, scheduler):
    """Calls a function with the storage: in the host, or in a worker of each isolation."""
    if request.param == "host":
        return lambda function: function(scheduler.storage)
    work = scheduler.add_queue("work", apply, isolation=request.param, max_workers=1)
    return lambda function: work(lambda: function(tymeac.job().scheduler.storage))


def test_it_is_a_mapping_that_the_host_and_its_workers_share(scheduler, use):
    assert isinstance(scheduler.storage, MutableMapping)
    scheduler.storage["a"] = 1
    use(lambda it: it.update(b=[2], c=None))
    assert dict(scheduler.storage) == use(dict) == {"a": 1, "b": [2], "c": None}
    assert use(lambda it: (len(it), "c" in it, "d" in it, it.get("d", 4))) == (3, True, False, 4)
    assert use(lambda it: (it.setdefault("a", 0), it.setdefault("d", 4))) == (1, 4)
    assert use(lambda it: (it.pop("b"), it.pop("b", "gone"), it.pop("c"))) == ([2], "gone", None)
    use(lambda it: it.__delitem__("a"))
    assert dict(scheduler.storage) == {"d": 4}
    for missing in (lambda it: it["a"], lambda it: it.pop("a"), lambda it: it.__delitem__("a")):
        with pytest.raises(KeyError, match="'a'"):
            use(missing)
    use(lambda it: it.clear())
    assert len(scheduler.storage) == 0


def test_values_keep_their_types_and_keys_are_any_text(scheduler, use):
    values = [0, -1, 2**63, True, 1.0, "1", "", b"1", b"", None, (1, {2}), b"x" * 1_000_000]
    entries = {repr(it)[:30]: it for it in values} | {"": 1, "clé ☃": 2}
    use(lambda it: it.update(entries))
    for found in (dict(scheduler.storage), use(dict)):
        assert found == entries
        assert all(type(found[key]) is type(value) for key, value in entries.items())


def test_add_counts_from_0_and_returns_the_sum(scheduler, use):
    assert use(lambda it: [it.add("n", 5), it.add("n", -7), it.add("n", 0.5)]) == [5, -2, -1.5]
    scheduler.storage["n"] = 2**63 - 1
    assert use(lambda it: [it.add("n", 1), it.add("n", -2)]) == [2**63, 2**63 - 2]
    scheduler.storage["n"] = "text"
    with pytest.raises(TypeError):
        use(lambda it: it.add("n", 1))
    assert scheduler.storage["n"] == "text"


def test_compare_and_set_swaps_only_an_equal_value(scheduler, use):
    assert use(lambda it: it.compare_and_set("key", 0, "no")) is False
    assert "key" not in scheduler.storage
    assert use(lambda it: it.compare_and_set("key", None, {"a": 1, "b": 2})) is True
    assert use(lambda it: it.compare_and_set("key", None, "no")) is False
    assert use(lambda it: it.compare_and_set("key", {"b": 2, "a": 1.0}, "yes")) is True
    assert scheduler.storage["key"] == "yes"


def test_it_holds_copies(scheduler):
    scheduler.storage["basket"] = basket = ["apple"]
    basket.append("pear")
    scheduler.storage["basket"].append("plum")
    assert scheduler.storage["basket"] == ["apple"]


def test_a_wrong_key_or_value_is_refused_and_changes_nothing(scheduler):
    scheduler.storage["key"] = 1
    with pytest.raises(TypeError, match="str"):
        scheduler.storage[1] = 2
    with pytest.raises(ValueError, match="4096"):
        scheduler.storage["k" * 4097] = 2
    with pytest.raises(TypeError, match="pickle"):
        scheduler.storage["key"] = threading.Lock()
    assert 1 not in scheduler.storage
    assert dict(scheduler.storage) == {"key": 1}


def test_each_scheduler_has_its_own_which_outlasts_a_shutdown(scheduler):
    with scheduler:
        scheduler.storage["key"] = 1
    assert scheduler.storage.add("key", 1) == 2
    with scheduler:
        assert scheduler.storage["key"] == 2
    assert "key" not in tymeac.Scheduler().storage


# Races


@pytest.fixture
def race(scheduler, thread_queue, process_queue, gate):
    """Has two threads and two processes repeat a step at once, and returns all its results."""
    queues = [thread_queue(apply, "a", max_workers=2), process_queue(apply, "b", max_workers=2)]

    def race(step, times=200):
        def repeat():
            gate.hold()
            return [step(scheduler.storage, n) for n in range(times)]

        requests = [work.submit(repeat) for work in queues * 2]
        gate.await_notes(4)
        gate.open()
        return [result for request in requests for result in outcome(request)]

    return race


@pytest.mark.parametrize("amount", [1, 0.5])
def test_racing_adds_each_get_their_own_sum(race, amount):
    sums = race(lambda storage, _: storage.add("n", amount))
    assert sorted(sums) == [amount * n for n in range(1, 801)]


def test_of_racing_swaps_from_one_value_exactly_one_wins(scheduler, race):
    def increment(storage, _):
        while True:
            old = storage.get("n")
            if storage.compare_and_set("n", old, (old or 0) + 1):
                return old or 0

    assert sorted(race(increment)) == list(range(800))
    assert scheduler.storage["n"] == 800


def test_racing_setdefaults_agree(race):
    seen = race(lambda storage, n: (n, storage.setdefault(str(n), threading.get_native_id())))
    assert len(set(seen)) == 200


def test_racing_pops_give_each_value_out_once(scheduler, race):
    scheduler.storage.update({str(n): n for n in range(200)})
    popped = race(lambda storage, n: storage.pop(str(n), None))
    assert sorted(it for it in popped if it is not None) == list(range(200))
