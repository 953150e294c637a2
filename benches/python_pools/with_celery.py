"""Celery, with its default pool of processes, and Redis for its broker and its results."""

import os
import subprocess
import sys
from operator import methodcaller

from celery import Celery  # type: ignore[import-untyped]

from . import handlers
from .pool import Pool, Settings

app = Celery(broker=os.environ["REDIS_URL"], backend=os.environ["REDIS_URL"])
echo = app.task(handlers.echo)


class Processes(Pool):
    result = staticmethod(methodcaller("get"))

    def __init__(self, settings: Settings) -> None:
        # Its docs recommend a large prefetch for many short tasks.
        options = f"--concurrency={settings.workers}", "--prefetch-multiplier=64"
        command = [sys.executable, "-m", "celery", "-A", __name__, "worker", *options]
        self.worker = subprocess.Popen(
            [*command, "--without-mingle", "--without-gossip"], stdout=sys.stderr
        )
        self.submit = echo.delay

    def close(self) -> None:
        self.worker.terminate()
        self.worker.wait()
