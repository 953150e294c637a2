"""Whole programs that start a pool, make one call and end, so that imports are timed too."""

import subprocess
import sys
from functools import partial

from .pool import Pool, Settings

EXECUTOR = """
from {} import {} as Executor
{}
with Executor(1{}) as executor:
    assert executor.submit(abs, -1).result() == 1
"""
FORKED_POOL = """
from multiprocessing import get_context
with get_context("fork").Pool(1) as pool:
    assert pool.apply(abs, (-1,)) == 1
"""


def process_executor(module: str, method: str) -> str:
    imports = "from multiprocessing import get_context"
    return EXECUTOR.format(module, "ProcessPoolExecutor", imports, f", get_context({method!r})")


class Program(Pool):
    text: str

    def __init__(self, settings: Settings) -> None:
        command = [sys.executable, "-c", self.text]
        self.run = partial(subprocess.run, command, check=True, stdin=subprocess.DEVNULL)
        self.submit, self.result = self.run_once, lambda reply: reply

    def run_once(self, argument: object) -> object:
        self.run()
        return 0 if argument is None else argument

    def close(self) -> None:
        pass


class Threads(Program):
    text = EXECUTOR.format("tymeac", "ThreadPoolExecutor", "", "")


class StandardThreads(Program):
    text = EXECUTOR.format("concurrent.futures", "ThreadPoolExecutor", "", "")


class Processes(Program):
    text = EXECUTOR.format("tymeac", "ProcessPoolExecutor", "", "")


class Spawn(Program):
    text = process_executor("concurrent.futures", "spawn")


class Forkserver(Program):
    text = process_executor("concurrent.futures", "forkserver")


class Loky(Program):
    text = EXECUTOR.format("loky", "ProcessPoolExecutor", "", "")


class Forked(Program):
    text = process_executor("tymeac", "fork")


class StandardForked(Program):
    text = process_executor("concurrent.futures", "fork")


class ForkedPool(Program):
    text = FORKED_POOL
