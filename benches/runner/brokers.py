"""The brokers of the rows that cross a network, on loopback for the whole run."""

import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from .contenders import BENCHES

TOOLS = BENCHES.parent / "build/tools/bin"
COMMANDS = {
    "nats": [f"{TOOLS}/nats-server", "--addr", "127.0.0.1", "--port"],
    "redis": [f"{TOOLS}/redis-server", "--bind", "127.0.0.1", "--save", "", "--port"],
}


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def running() -> Iterator[None]:
    """The programs find them by NATS_URL and REDIS_URL."""
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        for name, command in COMMANDS.items():
            with socket.create_server(("127.0.0.1", 0)) as free:
                port = free.getsockname()[1]
            quiet = subprocess.DEVNULL
            broker = subprocess.Popen([*command, str(port)], cwd=folder, stdout=quiet, stderr=quiet)
            stack.enter_context(broker)
            stack.callback(broker.terminate)
            while broker.poll() is None and not is_listening(port):
                time.sleep(0.01)
            os.environ[f"{name.upper()}_URL"] = f"{name}://127.0.0.1:{port}"
        yield
