"""The tasks of one worker's `async` jobs."""

from __future__ import annotations

import asyncio
import weakref
from collections.abc import Coroutine
from typing import Any

from ._code import RunningJob, running_job
from ._native import Job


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
        await self._loop.shutdown_default_executor()
