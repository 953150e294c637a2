"""Arguments and results arrive as they were sent, or the request says why not."""

import collections
import ctypes
import enum
import http
import os
import random
import struct
import sys
import threading
from decimal import Decimal

import numpy
import pytest
from kit import apply, arguments, channel_descriptors, echo, process_status, throw, until, worker

import tymeac


class Text(str):
    pass


class Number(int):
    pass


class Real(float):
    pass


class Blob(bytes):
    pass


class Colour(enum.Enum):
    RED = 1


Pair = collections.namedtuple("Pair", "a b")


class Unreadable:
    def __reduce__(self):
        return int, ("not a number",)


def nested(depth):
    return (nested(depth - 1),) if depth else ()


VALUES = {
    "constants": [None, True, False, Ellipsis],
    "ints": [
        sign * (2**bits + step)
        for sign in (1, -1)
        for bits in (0, 8, 31, 32, 63, 64, 1000)
        for step in (-1, 0, 1)
    ],
    "floats": [0.0, -0.0, 0.1, 5e-324, sys.float_info.max, float("-inf"), float("nan"), 1j],
    "strings": ["", "\0", "é€😀", "\ud800", "a\udcffb", "\ud83d\ude00", "__main__", "é" * 9_000],
    "bytes": [b"", b"\x80", b"\x80\x04N.", b"__main__", bytes(range(256)), bytearray(b"a")],
    "subclasses": [Text("a"), Number(1), Real(1), Blob(b"a"), Pair(1, 2), http.HTTPStatus.OK],
    "long tuples": [tuple(range(n)) for n in (*range(60, 68), 255, 256, 257, 10_000)],
    "nested tuples": [nested(n) for n in (0, 1, *range(60, 68), 150)],
    "mixtures": [(1, True, 1.0, None, ("a", (b"b",))), (bytes(5_000), [1]), {1: {2}}, [()]],
    "others": [Colour.RED, Decimal("1.10"), range(3), KeyError("returned"), len, int],
}


@pytest.mark.parametrize("kind", VALUES)
def test_a_value_keeps_its_type_and_content(process_queue, kind):
    work = process_queue(apply)
    for value in VALUES[kind]:
        assert work(type, value) is type(value)
    # With a function among the arguments they were all pickled; now they travel alone.
    work = process_queue(echo, "echo")
    for value in VALUES[kind]:
        for result in (work(value), work(value=value)):
            assert (type(result), repr(result)) == (type(value), repr(value))


def test_a_nan_keeps_its_bits(process_queue):
    bits = bytes.fromhex("fff8000000001234")
    assert struct.pack(">d", process_queue(echo)(*struct.unpack(">d", bits))) == bits


def test_any_keyword_reaches_the_handler_in_order(queue):
    work = queue(arguments)
    names = ["self", "timeout", "priority", "args", "kwargs", "fn", "", "é", "\ud800"]
    many = [{f"k{n}": n for n in range(count)} for count in (0, 30, 31, 32, 33, 300)]
    for keywords in (dict.fromkeys(names[:-1], 1), dict.fromkeys(names, 1), *many):
        for args, kwargs in (work(1, **keywords), work.submit(1, **keywords).result()):
            assert (args, list(kwargs.items())) == ((1,), list(keywords.items()))


def test_shared_and_circular_references_survive(process_queue):
    circle = []
    circle.append(circle)
    (first, second), _ = process_queue(arguments)(circle, circle)
    assert first is second is first[0]


def test_a_thread_gets_the_objects_themselves(thread_queue):
    lock = threading.Lock()
    assert thread_queue(echo)(lock) is lock


@pytest.mark.parametrize("kind", [bytes, bytearray, str])
def test_every_size_around_a_limit_arrives_intact(process_queue, kind):
    work, noise = process_queue(echo), random.Random(0).randbytes(20_000)
    source = noise.hex() if kind is str else kind(noise)
    sizes = [n for limit in (32, 216, 4_096, 16_384) for n in range(max(limit - 64, 0), limit + 16)]
    values = [source[:size] for size in sizes]
    assert list(work.map(values)) == values
    assert list(map(work, values)) == values


def test_large_and_small_values_interleave(process_queue):
    work, chance = process_queue(arguments, max_workers=2), random.Random(0)
    blobs = [chance.randbytes(size) for size in (0, 50, 4_097, 16_385, 70_000, 1_100_000)]
    calls = [tuple(chance.choices(blobs, k=3)) for _ in range(100)]
    requests = [work.submit(*args) for args in calls]
    assert all(it.result() == (args, {}) for it, args in zip(requests, calls, strict=True))


def test_64_mib_go_both_ways_at_once(process_queue):
    work, data = process_queue(echo), random.Random(0).randbytes(1 << 20) * 64
    requests = [work.submit(value) for value in (data, b"between", data[1:])]
    is_intact = [request.result() for request in requests] == [data, b"between", data[1:]]
    assert is_intact  # pytest would take minutes to explain the difference.


def test_3_gib_go_both_ways_and_the_memory_is_given_back(scheduler, process_queue):
    scheduler.set(max_bytes=None)
    work = process_queue(apply)
    pids = os.getpid(), work(os.getpid)

    def mib_in_use():
        # A channel's memory is in use even where no process has it mapped.
        in_channel = sum(os.fstat(fd).st_blocks for fd in channel_descriptors()) >> 11
        return in_channel + (sum(int(process_status(pid, "VmRSS")) for pid in pids) >> 10)

    before, size = mib_in_use(), 3 << 30
    # Pages that are only read take no memory. The marks' period divides no power of two.
    data = bytes(size)
    start = ctypes.cast(data, ctypes.c_void_p).value
    for offset in (*range(0, size, 800_011), size - 8):
        ctypes.memmove(start + offset, struct.pack("Q", offset + 1), 8)
    result = work(echo, data)
    is_intact = result == data
    assert is_intact  # pytest would take hours to explain the difference.
    del data
    assert mib_in_use() > size >> 20
    del result
    until(lambda: mib_in_use() < before + 64)


def test_arrays_arrive_writable_and_private(process_queue):
    work = process_queue(apply)
    grid = numpy.arange(200_000.0).reshape(400, 500)
    frozen = numpy.frombuffer(grid.tobytes())
    for array in (grid, grid.T, grid[::3, ::2], grid[0, :2], grid[:0], frozen):
        original = array.copy()
        result = work(numpy.ndarray.__iadd__, array, 1)
        result += 1
        work(echo, original)  # It would overwrite a result that still lay in the channel.
        assert numpy.array_equal(result, original + 2)
        assert numpy.array_equal(array, original)


def test_arguments_are_captured_before_submit_returns(process_queue, gate):
    work = process_queue(apply)
    gate.occupy(work)
    values = [[1], bytearray(b"\1" * 100_000), numpy.ones(100_000)]
    requests = [work.submit(min, value) for value in values]
    for value in values:
        value[0] = 0
    gate.open()
    assert [request.result() for request in requests] == [1, 1, 1]


def test_what_cannot_travel_fails_its_own_request_and_says_which(process_queue):
    work = process_queue(apply)
    first = work(worker)
    with pytest.raises(TypeError, match=r"cannot pickle the arguments.*lock"):
        work.submit(echo, threading.Lock())
    with pytest.raises(TypeError, match=r"cannot pickle the result.*lock"):
        work(threading.Lock)
    with pytest.raises(TypeError, match=r"cannot unpickle the arguments.*not a number"):
        work(echo, Unreadable())
    request = work.submit(Unreadable)
    with pytest.raises(TypeError, match=r"cannot unpickle the result.*not a number"):
        request.result()
    assert type(request.exception().__cause__) is ValueError
    assert work(worker) == first


@pytest.mark.parametrize("error", [SystemExit(3), KeyboardInterrupt(), StopIteration(1)], ids=repr)
def test_any_exception_fails_the_request_and_spares_the_worker(queue, error):
    work = queue(apply)
    first = work(worker)
    assert repr(work.submit(throw, error).exception()) == repr(error)
    assert work(worker) == first


def test_sys_exit_in_a_handler_keeps_its_code(queue):
    assert queue(sys.exit).submit(3).exception().code == 3


def test_a_handler_that_raises_cancelled_error_has_failed(queue):
    request = queue(throw).submit(tymeac.CancelledError())
    assert type(request.exception()) is tymeac.CancelledError
    assert not request.cancelled()


def test_a_crash_report_can_itself_travel(process_queue):
    crash = process_queue(apply).submit(os._exit, 3).exception()
    copy = process_queue(echo, "echo")(crash)
    assert (type(copy), str(copy), copy.exit_code) == (tymeac.WorkerCrashError, str(crash), 3)
