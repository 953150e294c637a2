"""`max_bytes`: how much of its callers' payloads a scheduler holds."""

import time
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
from kit import (
    MOMENT,
    PATIENCE,
    attempt,
    queue_stats,
    until,
)
from plugin_kit import build

import tymeac

MIB = 1 << 20


def held(scheduler):
    return scheduler.stats()["held_bytes"] // MIB


@pytest.fixture
def full(scheduler, process_queue):
    """A paused queue of `len`, whose three requests of 1 MiB leave no room for a fourth."""
    scheduler.set(max_bytes="3.5MiB")
    work = process_queue(len)
    scheduler.pause("work")
    return work, [work.submit(bytes(MIB)) for _ in range(3)]


def test_max_bytes_refuses_what_is_new_and_drops_nothing(scheduler, full):
    work, requests = full
    for verb in (work.call, work.submit, work.post):
        with pytest.raises(tymeac.OverloadedError, match="max_bytes"):
            verb(bytes(MIB))
    assert attempt(scheduler.notify, "key", bytes(MIB)) is tymeac.OverloadedError
    assert (held(scheduler), queue_stats(scheduler)["rejected"]) == (3, 3)
    scheduler.resume("work")
    assert [it.result() for it in requests] == [MIB] * 3
    assert held(scheduler) == 0


ENDS_OF_THE_WAIT = {
    "the work is done": (lambda scheduler, _: scheduler.resume("work"), MIB),
    "a cancel": (lambda _, requests: requests[1].cancel(), MIB),
    "a higher limit": (lambda scheduler, _: scheduler.set(max_bytes=None), MIB),
    "a limit too low": (lambda scheduler, _: scheduler.set(max_bytes=9), tymeac.OverloadedError),
    "a shutdown": (lambda scheduler, _: scheduler.shutdown(0), tymeac.ShutdownError),
}


@pytest.mark.parametrize("end", ENDS_OF_THE_WAIT)
def test_a_caller_may_wait_for_max_bytes(scheduler, full, end):
    (work, requests), (act, expected) = full, ENDS_OF_THE_WAIT[end]
    scheduler.set("work", when_full="wait")
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(attempt, work.submit, bytes(MIB))
        assert not wait([waiting], MOMENT).done
        act(scheduler, requests)
        admitted = waiting.result(PATIENCE)
    scheduler.resume("work")
    assert (admitted.result() if isinstance(admitted, tymeac.Request) else admitted) == expected


def test_nobody_waits_for_max_bytes_in_vain(scheduler, full, queue):
    work, _ = full
    scheduler.set("work", when_full="wait")
    assert attempt(work, bytes(4 * MIB)) is tymeac.OverloadedError
    assert attempt(work.options(timeout=0.02), bytes(MIB)) is tymeac.RequestTimeoutError
    assert queue(lambda: attempt(work, bytes(MIB)), "front")() is tymeac.OverloadedError


def test_posts_that_wait_for_max_bytes_flow_through(scheduler, process_queue):
    scheduler.set(max_bytes=2000)
    work = process_queue(len, when_full="wait", max_workers=2)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda size: [work.post(bytes(size)) for _ in range(500)], [10, 300, 1500]))
    scheduler.shutdown()
    assert (queue_stats(scheduler)["completed"], scheduler.stats()["held_bytes"]) == (1500, 0)


def test_the_stalled_list_holds_its_inputs_until_they_are_purged(scheduler, process_queue):
    scheduler.set(max_bytes="1.5MiB")
    work = process_queue(abs, when_full="wait")
    work.post(bytes(MIB))
    with pytest.raises(tymeac.OverloadedError, match="purge the stalled list"):
        work.post(bytes(MIB))
    scheduler.stalled()[0].retry()
    [stalled] = until(scheduler.stalled)
    assert held(scheduler) == 1
    stalled.purge()
    assert held(scheduler) == 0


def test_a_kept_notification_counts_until_it_is_claimed(scheduler):
    scheduler.set(max_bytes="1.5MiB")
    scheduler.notify("key", bytes(MIB))
    assert attempt(scheduler.notify, "key", bytes(MIB)) is tymeac.OverloadedError
    claimed = scheduler.wait_for("key")
    assert (len(claimed.result()), held(scheduler)) == (MIB, 0)


def test_the_parts_of_a_request_count_its_input_once(scheduler, process_queue, gate):
    scheduler.set(max_bytes="1.5MiB")
    process_queue(len, "quick")
    process_queue(lambda _: gate.hold(), "slow")
    request = scheduler.add_function("both", ["quick", "slow"]).submit(bytes(MIB))
    assert (request.parts["quick"].result(), held(scheduler)) == (MIB, 1)
    gate.open()
    request.result()
    until(lambda: held(scheduler) == 0)


def test_objects_for_threads_are_not_counted(scheduler, thread_queue):
    scheduler.set(max_bytes=1000)
    assert thread_queue(len)([bytes(MIB)]) == 1


def test_a_plugins_input_counts_under_either_isolation(scheduler, isolation, tmp_path):
    scheduler.set(max_bytes="1.5MiB")
    library = build(tmp_path / "libwork.so", "basics.c")
    work = scheduler.add_plugin_queue("work", library, "echo", isolation=isolation)
    scheduler.pause("work")
    work.post(bytes(MIB))
    assert attempt(work.post, bytes(MIB)) is tymeac.OverloadedError


def test_another_queues_posts_make_room_though_nobody_waits_for_them(scheduler, process_queue):
    scheduler.set(max_bytes=3000)
    other, work = (process_queue(len, name, when_full="wait") for name in ("other", "work"))
    for _ in range(200):
        other.post(bytes(2000))
        assert work.options(timeout=PATIENCE)(bytes(2000)) == 2000


def test_small_inputs_do_not_starve_a_large_one_that_waits(scheduler, process_queue):
    scheduler.set(max_bytes=10_000)
    work = process_queue(lambda data: time.sleep(0.001) or len(data), when_full="wait")
    with ThreadPoolExecutor(1) as pool:
        while scheduler.stats()["held_bytes"] < 9000:
            work.post(bytes(500))
        large = pool.submit(work.options(timeout=PATIENCE), bytes(9000))
        while not large.done():
            work.post(bytes(500))
    assert large.result() == 9000


def test_a_caller_that_gives_up_lets_those_behind_it_through(scheduler, full):
    work, _ = full
    scheduler.set("work", when_full="wait")
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(attempt, work.options(timeout=0.1), bytes(MIB))
        wait([large], MOMENT)
        work.options(timeout=PATIENCE).post(bytes(1000))
    assert large.result() is tymeac.RequestTimeoutError
    assert queue_stats(scheduler)["accepted"] == 4


def test_a_forked_copy_inherits_neither_the_bytes_nor_the_callers_that_wait(host):
    source = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)  # about forking with threads
        scheduler.set(max_bytes=1500)
        work = queue(len, when_full="wait")
        scheduler.pause("work")
        work.post(bytes(1000))
        waiter = threading.Thread(target=work.post, args=[bytes(1000)])
        waiter.start()
        waiter.join(kit.MOMENT)
        if os.fork() == 0:
            scheduler.start()
            scheduler.resume("work")
            print(kit.attempt(work.options(timeout=10), bytes(1000)), flush=True)
            scheduler.shutdown()
            os._exit(0)
        os.wait()
        scheduler.resume("work")
        """
    assert host(source, "process").finish() == (0, "1000\n", "")


def test_a_caller_that_fits_passes_one_for_which_no_room_is_coming(scheduler, process_queue):
    scheduler.set(max_bytes=4 * MIB)
    work = process_queue(len, when_full="wait")
    scheduler.notify("kept", bytes(3 * MIB))
    with ThreadPoolExecutor(1) as pool:
        large = pool.submit(work, bytes(2 * MIB))
        assert not wait([large], MOMENT).done
        try:
            assert work.options(timeout=PATIENCE)(bytes(100)) == 100
        finally:
            scheduler.wait_for("kept").result()
    assert large.result() == 2 * MIB
