"""The tasks of one worker's `async` jobs."""

from __future__ import annotations

import asyncio
import os
import threading
import time
import weakref
from collections.abc import Callable, Coroutine
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

from ._native import Job
from ._running_job import RunningJob, running_job

T = TypeVar("T")

_LAST_WAIT = 1.0
"""Seconds for which a closing worker waits for threads that no job awaits any more."""

_loops: weakref.WeakSet[asyncio.AbstractEventLoop] = weakref.WeakSet()
_forking = threading.local()


def _before_fork() -> None:
    _forking.loop = asyncio._get_running_loop()


def _end_forked_copy() -> None:
    """A copy that a coroutine has made must not go on with the worker's other jobs."""
    if _forking.loop in _loops:
        _forking.loop.call_soon(os._exit, 0)


os.register_at_fork(before=_before_fork, after_in_child=_end_forked_copy)


class _ThreadPerCall(ThreadPoolExecutor):
    """For `to_thread`. The standard pool would fill up with calls that hang, be waited for at the
    worker's end, and refuse the jobs that are finished while Python exits."""

    def __init__(self) -> None:
        self._running: set[threading.Thread] = set()

    def submit(self, fn: Callable[..., T], /, *args: Any, **kwargs: Any) -> Future[T]:
        future: Future[T] = Future()

        def run() -> None:
            self._running.add(thread)
            try:
                future.set_result(fn(*args, **kwargs))
            except BaseException as error:
                future.set_exception(error)
            self._running.discard(thread)

        future.set_running_or_notify_cancel()
        thread = threading.Thread(target=run, name="tymeac-to-thread", daemon=True)
        thread.start()
        return future

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        deadline = time.monotonic() + _LAST_WAIT
        for thread in self._running.copy():
            thread.join(max(0.0, deadline - time.monotonic()))


def present_job() -> tuple[int, bool] | None:
    """The serial of the job that this task works for, and whether it is that job's own task."""
    running = running_job.get()
    # The variable also follows a nested request to another worker.
    if running is None or running.loop is not asyncio._get_running_loop():
        return None
    return running.serial, running.task() is asyncio.current_task()


class Runner:
    def __init__(self, lookout: int) -> None:
        """`lookout` is a descriptor that becomes readable when the worker is needed."""
        self._loop = asyncio.new_event_loop()
        self._lookout = lookout
        self._is_serving = False
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._loop.set_default_executor(_ThreadPerCall())
        _loops.add(self._loop)
        asyncio.set_event_loop(self._loop)

    def start(self, coroutine: Coroutine[Any, Any, object], job: Job, serial: int) -> None:
        self._tasks[serial] = self._loop.create_task(self._run_job(coroutine, job, serial))

    async def _run_job(self, coroutine: Coroutine[Any, Any, object], job: Job, serial: int) -> None:
        running_job.set(RunningJob(job, serial, self._loop, weakref.ref(self._tasks[serial])))
        try:
            result = await coroutine
        except BaseException as error:
            job._raise(error)
        else:
            job._return(result)
        finally:
            del self._tasks[serial]

    def turn(self, told: list[int]) -> None:
        """Runs what is ready, and cancels the jobs whose requests have ended without them."""
        for serial in told:
            if task := self._tasks.get(serial):
                # After its first step, or it would never finish its job.
                self._loop.call_soon(task.cancel)
        self._loop.stop()
        self._loop.run_forever()

    def serve(self) -> None:
        """Runs the loop until the worker is needed."""
        if not self._is_serving:
            self._loop.add_reader(self._lookout, self._loop.stop)
            self._is_serving = True
        self._loop.run_forever()

    def run(self, coroutine: Coroutine[Any, Any, object]) -> object:
        if self._is_serving:
            self._loop.remove_reader(self._lookout)
            self._is_serving = False
        return self._loop.run_until_complete(coroutine)

    def close(self) -> None:
        try:
            self.run(self._wind_down())
        finally:
            asyncio.set_event_loop(None)
            self._loop.close()

    async def _wind_down(self) -> None:
        """Ends what the jobs have left running, as `asyncio.run` would."""
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)
        await self._loop.shutdown_asyncgens()
