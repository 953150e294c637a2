"""Running the command, and text that tries not to be text."""

import contextlib
import json
import shutil
import socket
import subprocess
import sys
from pathlib import Path
from textwrap import dedent
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import kit
from kit import PATIENCE
from plugin_kit import PREFIX

COMMANDS = {"make": PREFIX / "bin/tymeac", "pip": Path(sys.executable).with_name("tymeac")}

NAPS = """
    [queues.nap]
    python = "served:nap"
    isolation = "process"
"""

HOSTILE = "<img src=x onerror=alert(1)>\"';--\\\x1b[2J\x9b1m\r\n\u202e${x}%s{}"


class Command(contextlib.ExitStack):
    def __init__(self, program, folder):
        super().__init__()
        self.program, self.folder = program, folder

    def run(self, *words, input=b""):
        words = [self.program, *map(str, words)]
        keywords = {"cwd": self.folder, "capture_output": True, "timeout": PATIENCE}
        return subprocess.run(words, input=input, **keywords)

    def __call__(self, *words, input=b""):
        """What it prints, if it succeeds."""
        done = self.run(*words, input=input)
        assert (done.returncode, done.stderr) == (0, b"")
        return done.stdout.decode()

    def json(self, *words):
        return json.loads(self(*words, "--json"))

    def fails(self, status, *words, input=b""):
        """Its complaint."""
        done = self.run(*words, input=input)
        assert (done.returncode, done.stdout) == (status, b""), done.stderr
        return done.stderr.decode()

    def start(self, *words):
        pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
        words = [self.program, *map(str, words)]
        started = self.enter_context(subprocess.Popen(words, cwd=self.folder, text=True, **pipes))
        self.callback(started.kill)
        return started


def copy_handlers(folder):
    for file in (Path(__file__).with_name("served.py"), kit.__file__):
        shutil.copy(file, folder)


class Served:
    def __init__(self, command, name, rest, *options):
        folder = command.folder / "etc"
        folder.mkdir(exist_ok=True)
        copy_handlers(folder)
        (folder / "served.toml").write_text(f'name = "{name}"\n{dedent(rest)}')
        self.process = command.start("serve", "etc/served.toml", *options)
        self.pid, said = self.process.pid, ""
        while "serving" not in said:
            said += (line := self.process.stderr.readline())
            assert line, said

    def end(self, signal=None):
        """Its exit status, and the rest of its standard error."""
        if signal is not None:
            self.process.send_signal(signal)
        errors = self.process.communicate(timeout=PATIENCE)[1]
        return self.process.returncode, errors


def socket_of(pid):
    """The address of the one scheduler that listens in a process."""
    words = Path("/proc/net/unix").read_text(errors="replace").split()
    [found] = {it for it in words if it.startswith("@tymeac/") and it.split("/")[3] == str(pid)}
    return "\0" + found[1:]


def dial(pid):
    connection = socket.socket(socket.AF_UNIX)
    connection.settimeout(PATIENCE)
    connection.connect(socket_of(pid))
    return connection


def fetch(address, body=None, **headers):
    """The status and the text of an answer."""
    if body is not None:
        body, headers["Content-Type"] = json.dumps(body).encode(), "application/json"
    try:
        answer = build_opener(ProxyHandler({})).open(
            Request(address, body, headers), None, PATIENCE
        )
    except HTTPError as refusal:
        answer = refusal
    with answer:
        return answer.status, answer.read().decode()


def at(address, path):
    """Another address of the same console, with its token."""
    return address.replace("/?", f"/{path}?")
