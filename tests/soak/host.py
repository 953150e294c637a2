"""The Python host. It judges nothing: it follows the commands on standard input, one a line with
tabs between the words, and answers each with a line of JSON. host.c has the same commands."""

import asyncio
import contextlib
import ctypes
import gc
import json
import sys
import threading
from collections import deque
from functools import partial

import handlers
from handlers import LEDGER, make_request, record_end, short_id, status_of
from ledger import Cancel, Verb

import tymeac

CALLERS, WINDOW = 6, 16


def record(number, request):
    record_end(number, request.result, request)


class Host:
    def __init__(self):
        self.scheduler = tymeac.Scheduler("soak")
        self.stats = self.scheduler.stats
        self.pause, self.resume = self.scheduler.pause, self.scheduler.resume
        self.callers, self.tasks, self.builds = [], set(), {}

    def queue(self, name, isolation, kind, plugin):
        if kind == "plugin":
            self.scheduler.add_plugin_queue(name, plugin, "work", isolation=isolation)
        else:
            work = handlers.work_later if kind == "deferring" else handlers.work
            self.builds[name] = handlers.Build()
            handler = partial(work, self.builds[name], LEDGER.names.index(name), isolation)
            self.scheduler.add_queue(name, handler, isolation=isolation)

    def function(self, name, *queues):
        *first, later, agent = queues
        self.scheduler.add_function(name, [*first, later], after={later: first}, agent=agent)

    def set(self, target, option, value):
        self.scheduler.set(target or None, **{option: value})

    def start(self):
        self.scheduler.start()
        self.loop = asyncio.new_event_loop()
        self.collector = threading.Thread(target=self.loop.run_forever, daemon=True)
        self.collector.start()

    def run(self, first, end):
        numbers = iter(range(int(first), int(end)))
        self.callers = [threading.Thread(target=self._call, args=[numbers]) for _ in range(CALLERS)]
        for caller in self.callers:
            caller.start()

    def busy(self):
        return sum(caller.is_alive() for caller in self.callers)

    def kill(self, queue, worker):
        self.scheduler.kill(queue, int(worker))

    def reload(self, queue, plugin, build):
        if queue in self.builds:
            self.builds[queue].number, plugin = int(build), None
        self.scheduler.reload(queue, plugin)

    def purge(self):
        stalled = self.scheduler.stalled()
        for request in stalled:
            request.purge()
        return [(short_id(it.id), it.name, status_of(it.error)) for it in stalled]

    def trim(self):
        gc.collect()
        ctypes.CDLL(None).malloc_trim(0)

    def shutdown(self):
        self.scheduler.shutdown()
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.collector.join()
        self.loop.close()
        handlers.function_for.cache_clear()
        vars(self).clear()
        gc.collect()

    def _call(self, numbers):
        window = deque()
        for number in numbers:
            entry = LEDGER.entries[number]
            request = None if entry.verb == Verb.NESTED else make_request(self.scheduler, number)
            if request is None:
                continue
            if entry.verb == Verb.CALLBACK:
                request.add_done_callback(partial(record, number))
            elif entry.verb == Verb.TAG:
                self.loop.call_soon_threadsafe(self._start_task, number, request)
            else:
                window.append((number, request))
            if entry.cancel:
                request.wait(number % 3 / 1000)
                entry.was_withdrawn = request.cancel(force=entry.cancel == Cancel.FORCED)
            if len(window) > WINDOW:
                record(*window.popleft())
        while window:
            record(*window.popleft())

    def _start_task(self, number, request):
        """`await` is what tagged delivery is to C."""

        async def collect():
            with contextlib.suppress(Exception):
                await request
            record_end(number, partial(request.result, 0), request)

        task = self.loop.create_task(collect())
        self.tasks.add(task)
        task.add_done_callback(self.tasks.remove)


def main():
    host = Host()
    for line in sys.stdin:
        command, *words = line.rstrip("\n").split("\t")
        try:
            answer = getattr(host, command)(*words)
        except tymeac.Error as error:
            print(f"{command}: {error}", file=sys.stderr)
            answer = status_of(error)
        print(json.dumps(0 if answer is None else answer), flush=True)


if __name__ == "__main__":
    main()
