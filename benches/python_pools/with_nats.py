"""A bare request and reply, with nats-py at both ends. Each runs in its own event loop."""

import asyncio
import json
import multiprocessing
import os
from multiprocessing.synchronize import Event

import nats
from nats.aio.msg import Msg

from .pool import AwaitableSubmit, Handler, Pool, Settings

SUBJECT = "bare"


def respond(handler: Handler, is_ready: Event) -> None:
    async def answer(request: Msg) -> None:
        await request.respond(json.dumps(handler(json.loads(request.data))).encode())

    async def serve() -> None:
        connection = await nats.connect(os.environ["NATS_URL"])
        await connection.subscribe(SUBJECT, "bare", answer)
        await connection.flush()
        is_ready.set()
        await asyncio.Event().wait()

    asyncio.run(serve())


class Bare(Pool):
    def __init__(self, settings: Settings) -> None:
        is_ready = multiprocessing.Event()
        self.responder = multiprocessing.Process(target=respond, args=(settings.handler, is_ready))
        self.responder.start()
        is_ready.wait()
        self.submit = lambda argument: argument
        self.result = lambda argument: asyncio.run(self.ask_once(argument))

    async def ask_once(self, argument: object) -> object:
        return await self.awaitable_submit()(argument)

    def awaitable_submit(self) -> AwaitableSubmit:
        connecting = asyncio.ensure_future(nats.connect(os.environ["NATS_URL"]))

        async def ask(argument: object) -> object:
            reply = await (await connecting).request(SUBJECT, json.dumps(argument).encode(), 5)
            return json.loads(reply.data)

        return ask

    def close(self) -> None:
        self.responder.kill()
        self.responder.join()
