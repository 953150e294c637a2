"""GET /WAY/JOB runs a job in one of the ways that an endpoint can await it."""

import asyncio
import json
import os

import kit

import tymeac

gate = kit.Gate("gate")
processes = tymeac.ProcessPoolExecutor(2)
threads = tymeac.ThreadPoolExecutor(2)
scheduler = tymeac.Scheduler()


@scheduler.queue(isolation="process", max_workers=2)
def queued(name):
    return job(name)


def job(name):
    if name == "crash":
        kit.crash("segfault")
    return gate.hold() if name == "hold" else os.getpid()


WAYS = {
    "executor": lambda name: processes.submit(job, name),
    "loop": lambda name: asyncio.get_running_loop().run_in_executor(processes, job, name),
    "threads": lambda name: threads.submit(job, name),
    "scheduler": queued.submit,
}


async def app(scope, receive, send):
    _, way, name = scope["path"].split("/")
    body = json.dumps(await WAYS[way](name)).encode()
    await send({"type": "http.response.start", "status": 200})
    await send({"type": "http.response.body", "body": body})
