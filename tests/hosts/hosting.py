"""Starting hosts, and talking to those that serve HTTP."""

import contextlib
import http.client
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import kit

PROGRAMS = Path(__file__).with_name("programs")


class Site(contextlib.ExitStack):
    """A folder with the programs, and the environment for a host there."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.gate = folder, kit.Gate(folder / "gate")
        shutil.copytree(PROGRAMS, folder, dirs_exist_ok=True)
        shutil.copy(kit.__file__, folder)
        # Hosts behave otherwise when they find that they are being tested.
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("PYTEST_")}
        self.environment = inherited | {
            "HOME": str(folder),
            "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
            "SITE_OF_TEST": str(folder),
        }

    def start(self, *command):
        """Runs a host in a session of its own like a terminal's."""
        with open(self.folder / "output", "w") as output:
            host = subprocess.Popen(
                command,
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        self.enter_context(host)
        self.callback(host.kill)
        return host

    def run(self, *command):
        assert self.start(*command).wait(3 * kit.PATIENCE) == 0, self.output()
        return self.output()

    def output(self):
        return (self.folder / "output").read_text()

    def await_output(self, text, count=1):
        kit.until(lambda: self.output().count(text) >= count)

    def processes(self):
        """Finds even orphans, by what they inherited."""
        mark, found = f"SITE_OF_TEST={self.folder}".encode(), []
        for process in kit.processes():
            with contextlib.suppress(OSError):
                if mark in Path(f"/proc/{process.pid}/environ").read_bytes().split(b"\0"):
                    found.append(process.pid)
        return found

    def __exit__(self, *error):
        super().__exit__(*error)
        deadline = time.monotonic() + 10
        while (left := self.processes()) and time.monotonic() < deadline:
            time.sleep(0.01)
        for pid in left:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        assert not left, "processes were left behind"

    def ask(self, path):
        """Sends a request once the server listens, and returns a way to wait for the answer."""
        connection = self.enter_context(contextlib.closing(http.client.HTTPConnection("localhost")))
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.settimeout(kit.PATIENCE)
        kit.until(lambda: connection.sock.connect_ex(str(self.folder / "socket")) == 0)
        connection.request("GET", path, headers={"Connection": "close"})

        def answer():
            with connection.getresponse() as response:
                body = response.read()
            return json.loads(body) if response.status == 200 else response.status

        return answer

    def get(self, path):
        """The answer's JSON, or its status if that is not 200."""
        return self.ask(path)()
