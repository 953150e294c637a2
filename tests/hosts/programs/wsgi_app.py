"""GET /WAY/JOB runs a job, and says which process served and which ran it."""

import json
import os

import kit

import tymeac

gate = kit.Gate("gate")
processes = tymeac.ProcessPoolExecutor(1)
threads = tymeac.ThreadPoolExecutor(1)
scheduler = tymeac.Scheduler()


@scheduler.queue(isolation="process", max_workers=1)
def queued(name):
    return job(name)


def job(name):
    if name == "crash":
        kit.crash("segfault")
    if name == "hold":
        gate.hold()
    return os.getpid()


WAYS = {
    "executor": lambda name: processes.submit(job, name).result(),
    "threads": lambda name: threads.submit(job, name).result(),
    "scheduler": queued,
}


def app(environ, start_response):
    _, way, name = environ["PATH_INFO"].split("/")
    body = json.dumps({"server": os.getpid(), "worker": WAYS[way](name)}).encode()
    start_response("200 OK", [])
    return [body]


def used_app():
    """gunicorn calls it in the master."""
    for way in WAYS.values():
        gate.note(way("pid"))
    return app
