"""The broker, and a client that knows nothing of Tymeac."""

import asyncio
import json
import re
import subprocess

import nats
from kit import PATIENCE, until
from plugin_kit import PREFIX

import tymeac


def table(name="work", handler="obey", isolation="thread", **options):
    """Of a queue."""
    settings = {"python": f"served:{handler}", "isolation": isolation, **options}
    return f"[queues.{name}]\n" + "".join(f"{k} = {json.dumps(v)}\n" for k, v in settings.items())


class Broker:
    def __init__(self, stack, folder, config="jetstream {}"):
        folder.mkdir()
        (folder / "config").write_text(config)
        self.stack, self.folder, self.port = stack, folder, -1
        self.start()
        self.url = f"nats://127.0.0.1:{self.port}"

    def start(self):
        log = self.folder / "log"
        log.write_text("")
        command = [PREFIX.parent / "tools/bin/nats-server", "-c", "config", "-sd", ".", "-l", log]
        command += ["-a", "127.0.0.1", "-p", str(self.port)]
        self.process = self.stack.enter_context(subprocess.Popen(command, cwd=self.folder))
        self.stack.callback(self.process.kill)
        until(lambda: "is ready" in log.read_text() or self.process.poll())
        self.port = int(re.search(r"client connections on .*:(\d+)", log.read_text())[1])

    def kill(self):
        self.process.kill(), self.process.wait()


class PlainClient:
    def __init__(self, url, name):
        self.loop, self.prefix = asyncio.new_event_loop(), f"tymeac.{name}."
        self.run = self.loop.run_until_complete
        self.connection = self.run(nats.connect(url))
        self.streams = self.connection.jetstream()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.run(self.connection.close())
        self.run(self.loop.shutdown_default_executor())
        self.loop.close()

    def begin(self, function, payload=b"", **headers):
        payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
        headers = {f"Tymeac-{name}": str(value) for name, value in headers.items()}
        asking = self.connection.request(
            self.prefix + function, payload, PATIENCE, headers=headers or None
        )
        task = self.loop.create_task(asking)
        self.run(asyncio.sleep(0)), self.run(self.connection.flush())
        return task

    def call(self, *args, **headers):
        return self.run(self.begin(*args, **headers))

    def publish(self, subject, payload):
        self.run(self.connection.publish(self.prefix + subject, json.dumps(payload).encode()))
        self.run(self.connection.flush())

    def stream(self, subject):
        return (self.prefix + subject).replace(".", "--")

    def count(self, subject):
        return self.run(self.streams.stream_info(self.stream(subject))).state.messages


def status(reply):
    return (reply.headers or {}).get("Tymeac-Status", "OK")


def operate(name, server, action):
    with tymeac.connect(f"{name}@{server.pid}") as client:
        return action(client)


def stats_of(name, server, queue="work"):
    return operate(name, server, lambda it: it.stats()["queues"][queue])
