"""`memory_limit`: how much a worker process may grow."""

import asyncio
import mmap
import time

import pytest
from kit import (
    MOMENT,
    apply,
    apply_async,
    attempt,
    outcome,
    queue_stats,
    until,
)

import tymeac

MIB = 1 << 20


def grow_without_end():
    """It gives up at 1 GiB, for the sake of the machine."""
    kept = []
    while len(kept) < 1024:
        kept.append(b"x" * MIB)
        time.sleep(0.0005)


def dwell(_):
    """Gives the worker time to be weighed."""
    time.sleep(MOMENT * 2)


def test_a_job_that_outgrows_memory_limit_fails_alone_and_says_where(process_queue):
    work = process_queue(apply, memory_limit="32MiB")
    greedy, *others = [work.submit(grow_without_end)] + [work.submit(abs, -n) for n in range(20)]
    with pytest.raises(tymeac.MemoryLimitError, match=r"memory_limit \(32") as caught:
        greedy.result()
    assert "grow_without_end" in caught.value.stack
    assert [it.result() for it in others] == list(range(20))


def test_memory_that_is_untouched_of_a_file_or_there_from_the_start_does_not_count(
    process_queue, tmp_path
):
    path, inherited = tmp_path / "file", b"x" * (32 * MIB)
    path.write_bytes(inherited)

    def be_frugal():
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as mapped:
            dwell([mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE), mapped.find(b"y")])
        return inherited.count(b"x")

    assert process_queue(be_frugal, memory_limit="16MiB")() == len(inherited)


def test_what_a_module_takes_on_import_does_not_count_though_it_starts_a_thread(host):
    source = """
        model = b"x" * (64 << 20)
        threading.Thread(target=time.sleep, args=[1000], daemon=True).start()
        def predict():
            time.sleep(0.05)
            return len(model) >> 20
        work = queue(predict, memory_limit="32MiB")
        if __name__ == "__main__":
            print(work())
        """
    assert host(source, "process").finish() == (0, "64\n", "")


def test_memory_limit_can_be_set_in_the_middle_of_a_job(scheduler, process_queue, gate):
    request = process_queue(lambda: (b"x" * (16 * MIB), gate.hold())).submit()
    gate.await_notes()
    scheduler.set("work", memory_limit="8MiB")
    assert outcome(request) is tymeac.MemoryLimitError


def test_an_idle_worker_that_is_too_heavy_closes_in_peace(scheduler, process_queue, gate):
    work = process_queue(
        lambda size: tymeac.job().state.append(b"x" * size), open=list, close=lambda _: gate.note(0)
    )
    work(16 * MIB)
    scheduler.set("work", memory_limit="8MiB")
    until(lambda: not queue_stats(scheduler)["workers"])
    assert (gate.notes(), work(1)) == (["0"], None)


def test_a_slow_close_of_a_heavy_worker_is_not_cut_short(scheduler, process_queue, gate):
    work = process_queue(
        lambda size: tymeac.job().state.append(b"x" * size),
        open=list,
        close=lambda state: gate.note(dwell(state)),
        max_workers=2,
    )
    work(16 * MIB)
    scheduler.set("work", memory_limit="8MiB")
    until(lambda: work(1) or 1 not in [it["id"] for it in queue_stats(scheduler)["workers"]])
    assert gate.notes() == ["None"]


def test_a_worker_is_weighed_while_it_has_open_jobs(process_queue):
    async def grow_later():
        await asyncio.sleep(MOMENT * 2)
        grow_without_end()

    work = process_queue(apply_async, memory_limit="32MiB")
    assert attempt(work, grow_later) is tymeac.MemoryLimitError


def test_an_open_that_outgrows_memory_limit_is_a_startup_error(process_queue):
    with pytest.raises(tymeac.StartupError, match="memory_limit"):
        process_queue(int, open=grow_without_end, memory_limit="8MiB")()


def test_a_thread_queue_has_no_memory_limit(thread_queue):
    with pytest.raises(ValueError, match=r"memory_limit.*process"):
        thread_queue(int, memory_limit="1GiB")()
