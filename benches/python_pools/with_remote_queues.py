"""A remote queue, and the `tymeac serve` processes that stand behind it."""

import os
import subprocess
import sys
import tempfile

import tymeac

from .pool import AwaitableSubmit, Pool, Settings

FILE = """
name = "bench"

[queues.work]
python = "{handler.__module__}:{handler.__name__}"
isolation = "{isolation}"
max_workers = {workers}
"""


class Threads(Pool):
    isolation = "thread"
    count = 1

    def __init__(self, settings: Settings) -> None:
        url = os.environ["NATS_URL"]
        with tempfile.NamedTemporaryFile("w", suffix=".toml") as file:
            file.write(FILE.format(isolation=self.isolation, **settings._asdict()))
            file.flush()
            command = [sys.executable, "-m", "tymeac", "serve", file.name, "--nats", url]
            self.servers = [
                subprocess.Popen(command, stderr=subprocess.PIPE) for _ in range(self.count)
            ]
            for server in self.servers:
                while server.stderr and b"serving" not in (line := server.stderr.readline()):
                    assert line, "a server has ended"
        self.scheduler = tymeac.Scheduler()
        self.submit = self.scheduler.add_remote_queue(
            "work", url, "bench.work", codec="json"
        ).submit

    def awaitable_submit(self) -> AwaitableSubmit:
        return self.submit

    def close(self) -> None:
        self.scheduler.shutdown()
        for server in self.servers:
            server.kill()
            server.communicate()


class TwoServers(Threads):
    count = 2


class ThreeServers(Threads):
    count = 3


class Processes(Threads):
    isolation = "process"
