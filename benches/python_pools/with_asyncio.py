"""An event loop in a thread of its own, for coroutine handlers."""

import asyncio
from threading import Thread

from .pool import Pool, Settings


class LoopThread(Pool):
    def __init__(self, settings: Settings) -> None:
        self.loop = loop = asyncio.new_event_loop()
        self.thread = Thread(target=loop.run_forever)
        self.thread.start()
        handler, run = settings.handler, asyncio.run_coroutine_threadsafe
        self.submit = lambda argument: run(handler(argument), loop)

    def close(self) -> None:
        self.loop.call_soon_threadsafe(self.loop.stop)
        self.thread.join()
        self.loop.close()
