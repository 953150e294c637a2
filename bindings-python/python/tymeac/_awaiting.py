"""Awaiting requests from asyncio, through one descriptor for each event loop."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Generator
from typing import Any
from weakref import WeakValueDictionary

from ._native import Mailbox
from ._request import Request

_tokens = itertools.count()


class _Inbox:
    """Lives as long as its loop reads from it, which is until the loop closes."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.mailbox = Mailbox()
        self.awaited: dict[int, asyncio.Future[None]] = {}
        loop.add_reader(self.mailbox.fileno(), self._wake)

    def _wake(self) -> None:
        for token in self.mailbox.drain():
            future = self.awaited.get(token)
            if future is not None and not future.done():
                future.set_result(None)


_inboxes: WeakValueDictionary[int, _Inbox] = WeakValueDictionary()


def until_ended(request: Request[Any]) -> Generator[Any, None, None]:
    """Passes a cancel on in both directions."""
    if not request.done():
        loop = asyncio.get_running_loop()
        inbox = _inboxes.get(id(loop))
        if inbox is None:
            inbox = _inboxes[id(loop)] = _Inbox(loop)
        token = next(_tokens)
        inbox.awaited[token] = future = loop.create_future()
        watch = request._watch()
        try:
            request._deliver_to(inbox.mailbox, token)
            yield from future
        except asyncio.CancelledError:
            if not request.cancel():
                request._give_back()
            raise
        finally:
            del inbox.awaited[token]
            if watch is not None:
                watch.end()
    if request.cancelled():
        raise asyncio.CancelledError
