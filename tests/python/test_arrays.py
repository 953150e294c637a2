"""Arrays and other buffers on their way to a worker process and back."""

import gc
import pickle
import threading
import tracemalloc

import numpy as np
import pytest
from kit import apply, echo, process_status

MIB = 1 << 20


def read_only(array):
    array.flags.writeable = False
    return array


SHAPES = {
    "plain": lambda n: np.arange(n, dtype=float),
    "read-only": lambda n: read_only(np.arange(n)),
    "of bytes": lambda n: np.frombuffer(bytes(n), np.uint8),
    "scattered": lambda n: np.arange(2 * n)[::2],
    "Fortran": lambda n: np.asfortranarray(np.arange(3 * n).reshape(3, n)),
    "read-only Fortran": lambda n: read_only(np.asfortranarray(np.arange(3 * n).reshape(3, n))),
    "broadcast": lambda n: np.broadcast_to(np.arange(n), (2, n)),
    "wide": lambda n: np.arange(n, dtype=np.clongdouble),
    "big-endian": lambda n: np.arange(n, dtype=">i4"),
    "dates": lambda n: read_only(np.arange(n).astype("datetime64[s]")),
    "records": lambda n: np.ones(n, [("a", "i1"), ("b", "f8")]),
    "objects": lambda n: read_only(np.array([str(it) for it in range(n)], object)),
    "masked": lambda n: np.ma.masked_less(np.arange(n), 2),
}


def describe(array):
    return type(array), array.dtype, array.shape, array.flags.f_contiguous and array.ndim > 1


def test_an_array_of_any_layout_arrives_writable_and_aligned_both_ways(process_queue):
    def inspect(_odd, array, make, n):
        return b"odd", array.flags.writeable and array.flags.aligned, array, make(n)

    work = process_queue(inspect)
    for name, make in SHAPES.items():
        for n in (0, 3, 5000):
            sent = make(n)
            _, was_usable, returned, made = work(np.ones(4099, np.int8), sent, make, n)
            assert was_usable, (name, n)
            for array in (returned, made):
                assert (array.flags.writeable, array.flags.aligned) == (True, True), (name, n)
                assert describe(array)[:3] == describe(sent)[:3], (name, n)
                assert array.tolist() == sent.tolist(), (name, n)
            assert describe(returned)[3] or not describe(sent)[3], (name, n)


@pytest.mark.parametrize("make", [lambda: np.zeros(MIB, np.uint8), lambda: bytearray(MIB)])
def test_a_buffer_is_captured_before_submit_returns(scheduler, process_queue, make):
    work, buffer = process_queue(echo), make()
    scheduler.pause("work")
    request = work.submit(buffer)
    buffer[-1] = 1
    scheduler.resume("work")
    assert request.result()[-1] == 0


def test_an_array_that_a_job_keeps_is_not_overwritten_by_the_next(process_queue):
    def keep(array):
        kept = vars(threading.current_thread()).setdefault("kept", [])
        kept.append(array)
        return [int(it.max()) for it in kept]

    work = process_queue(keep)
    assert [work(np.full(MIB, n)) for n in range(3)][-1] == [0, 1, 2]


def test_an_array_that_comes_twice_stays_one(process_queue):
    array = np.ones(MIB)
    first, second = process_queue(echo)([array, array])
    assert first is second


def test_another_kind_of_buffer_keeps_its_contents(process_queue):
    sent = pickle.PickleBuffer(b"x" * MIB)
    assert process_queue(bytes)(sent) == b"x" * MIB


def test_python_makes_no_copy_of_a_large_array(process_queue):
    work, array = process_queue(echo), np.ones(MIB)
    work(array)
    tracemalloc.start()
    try:
        assert work(array).sum() == MIB
        assert tracemalloc.get_traced_memory()[1] < MIB
    finally:
        tracemalloc.stop()


def resident_mib():
    gc.collect()
    return int(process_status("self", "RssAnon")) >> 10


@pytest.mark.parametrize("make", [lambda n: np.ones(n, np.uint8), lambda n: b"x" * n])
def test_a_request_that_has_been_read_holds_its_result_only_once(process_queue, make):
    work, before = process_queue(apply), resident_mib()
    requests = [work.submit(make, 64 * MIB) for _ in range(2)]
    assert [len(it.result()) for it in requests] == [64 * MIB] * 2
    assert resident_mib() - before < 3 * 64


def test_a_small_array_does_not_keep_a_large_one_that_came_with_it(process_queue):
    work, before = process_queue(apply), resident_mib()
    small = work(lambda: (np.ones(8 * MIB), np.ones(10_000)))[1]
    assert (small.sum(), resident_mib() - before < 32) == (10_000, True)


def test_threads_that_read_one_result_at_once_get_the_same_array(process_queue):
    work = process_queue(np.ones)
    for _ in range(20):
        request, found = work.submit(MIB), []
        readers = [
            threading.Thread(target=lambda it=request, found=found: found.append(it.result()))
            for _ in range(4)
        ]
        [it.start() for it in readers], [it.join() for it in readers]
        assert (len({id(it) for it in found}), found[0].sum()) == (1, MIB)


def test_a_list_or_dictionary_that_comes_twice_or_holds_itself_stays_one(process_queue):
    shared, looped = {"a": [1, (2, None)]}, []
    looped.append(looped)
    work = process_queue(echo)
    assert work(shared) == shared
    first, second = work((shared, shared))
    assert first is second
    assert (back := work(looped))[0] is back


@pytest.mark.parametrize("letter", [b"x", "x"])
def test_a_large_string_that_comes_many_times_goes_once(process_queue, letter):
    first, *others = process_queue(echo)([letter * MIB] * 50)
    assert [it is first for it in others] == [True] * 49


def test_a_dictionary_may_change_while_it_is_sent(process_queue):
    def change():
        while not is_over.is_set():
            changing["extra"] = 1
            del changing["extra"]

    work, changing, is_over = process_queue(len), dict.fromkeys(range(20)), threading.Event()
    (changer := threading.Thread(target=change)).start()
    try:
        requests = [work.submit(changing) for _ in range(500)]
    finally:
        is_over.set()
        changer.join()
    assert {it.result() for it in requests} <= {20, 21}
