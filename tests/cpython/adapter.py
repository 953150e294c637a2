"""Runs CPython's test_concurrent_futures with Tymeac's executors in place of the standard ones.

adapter.py FILE          writes the names of the suite's classes to FILE, as JSON
adapter.py FILE CLASS    runs one, and writes how each of its tests ended
"""

import json
import os
import signal
import sys
import threading
import time
import unittest
from concurrent import futures
from pathlib import Path
from types import SimpleNamespace

import tymeac


def install():
    futures.ProcessPoolExecutor = tymeac.ProcessPoolExecutor
    futures.ThreadPoolExecutor = tymeac.ThreadPoolExecutor


def install_in_new_interpreters():
    """The suite starts them isolated, so a `sitecustomize` would not be found."""
    from test.support import script_helper

    run = script_helper.assert_python_ok
    prelude = f"import sys; sys.path[:] = {sys.path!r}; import adapter; adapter.install()\n"
    script_helper.assert_python_ok = lambda flag, source: run(flag, prelude + source)


def skip_thread_census():
    """It only warns, after a second of work, of the executor that a listed test has abandoned."""
    from test.support import threading_helper

    threading_helper.threading_cleanup = lambda *_: None


def lend_private_attributes():
    """Those that otherwise good tests read, made from public calls."""
    for executor in (tymeac.ProcessPoolExecutor, tymeac.ThreadPoolExecutor):
        executor._broken = property(lambda it: queue_stats(it)["state"] == "disabled")
    tymeac.ThreadPoolExecutor._threads = property(threads)
    tymeac.ProcessPoolExecutor._processes = property(processes)
    # There are no such things to wait for.
    ended = SimpleNamespace(join=lambda: None, join_thread=lambda: None)
    tymeac.ProcessPoolExecutor._executor_manager_thread = ended
    tymeac.ProcessPoolExecutor._call_queue = ended


def queue_stats(executor):
    return executor.scheduler.stats()["queues"]["executor"]


def started_workers(executor):
    """A standard executor's `submit` waits for a new worker to exist."""
    while True:
        workers = queue_stats(executor)["workers"]
        if all(it["state"] != "starting" for it in workers):
            return workers
        time.sleep(0.002)


def threads(executor):
    """No test has two executors at work, and Tymeac's other threads are daemons."""
    workers = started_workers(executor)
    found = {it for it in threading.enumerate() if not it.daemon} - {threading.main_thread()}
    assert len(found) == len(workers), (found, workers)
    return found


def processes(executor):
    return {it["pid"]: Process(it["pid"]) for it in started_workers(executor)}


class Process:
    def __init__(self, pid):
        self.pid = pid

    def terminate(self):
        os.kill(self.pid, signal.SIGTERM)

    def join(self):
        while os.path.exists(f"/proc/{self.pid}"):
            time.sleep(0.002)


def cases(suite):
    for test in suite:
        yield from cases(test) if isinstance(test, unittest.TestSuite) else [test]


def outcomes(tests):
    result = unittest.TestResult()
    ends = {it.id(): ("passed", "") for it in tests}
    unittest.TestSuite(tests).run(result)
    for end, found in [("skipped", result.skipped), ("failed", result.errors + result.failures)]:
        for test, text in found:
            ends[getattr(test, "test_case", test).id()] = end, text  # A subtest has a `test_case`.
    return {".".join(name.split(".")[-2:]): end for name, end in ends.items()}


def main(file, name=None):
    install()
    install_in_new_interpreters()
    skip_thread_census()
    lend_private_attributes()
    from test import test_concurrent_futures

    suite = list(cases(unittest.defaultTestLoader.loadTestsFromModule(test_concurrent_futures)))
    assert not unittest.defaultTestLoader.errors, unittest.defaultTestLoader.errors
    if name is None:
        report = sorted({type(it).__name__ for it in suite})
    else:
        report = outcomes([it for it in suite if type(it).__name__ == name])
    Path(file).write_text(json.dumps(report))


if __name__ == "__main__":
    main(*sys.argv[1:])
