"""Awaiting requests from asyncio, through one descriptor for each event loop."""

from __future__ import annotations

import asyncio
import itertools
from collections.abc import Callable, Generator
from functools import partial
from types import FunctionType
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

from ._native import Mailbox
from ._running_job import running_job

if TYPE_CHECKING:
    from ._request import Request

_tokens = itertools.count()

# A task that awaits this many requests in a row which have all ended already lets the others run.
_STREAK = 64
_streak = itertools.cycle(range(_STREAK - 1, -1, -1))


class _Inbox:
    """Lives as long as its loop reads from it, which is until the loop closes."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.mailbox = Mailbox()
        self.actions: dict[int, Callable[[], object]] = {}
        loop.add_reader(self.mailbox.fileno(), self._wake)

    @staticmethod
    def of(loop: asyncio.AbstractEventLoop) -> _Inbox:
        inbox = _inboxes.get(id(loop))
        if inbox is None:
            inbox = _inboxes[id(loop)] = _Inbox(loop)
        return inbox

    def expect(self, request: Request[Any], action: Callable[[], object]) -> int:
        """Has the loop call `action` once the request has ended, and returns its key."""
        request._deliver_to(self.mailbox, token := next(_tokens))
        self.actions[token] = action
        return token

    def _wake(self) -> None:
        for token in self.mailbox.drain():
            if (action := self.actions.pop(token, None)) is not None:
                action()


_inboxes: WeakValueDictionary[int, _Inbox] = WeakValueDictionary()


def until_ended(request: Request[Any]) -> Generator[Any, None, None]:
    """Passes a cancel on in both directions, but a delegated request outlasts those who wait."""
    try:
        if not request.done():
            yield from _sleep_on(request)
        elif not next(_streak) and asyncio._get_running_loop() is not None:
            yield
    except asyncio.CancelledError:
        if not request._is_delegated() and not request.cancel():
            request._give_back()
        raise
    if request.cancelled():
        raise asyncio.CancelledError


def _sleep_on(request: Request[Any]) -> Generator[Any, None, None]:
    inbox = _Inbox.of(asyncio.get_running_loop())
    future = inbox.loop.create_future()
    token = inbox.expect(request, lambda: None if future.done() else future.set_result(None))
    watch = request._watch()
    try:
        yield from future
    finally:
        inbox.actions.pop(token, None)
        if watch is not None:
            watch.end()


async def linger(request: Request[Any]) -> None:
    """Waits for as long as `delegate` would. That has an end, so it is no deadlock."""
    if request.done() or not (patience := request._patience()):
        return
    inbox, ended = _Inbox.of(asyncio.get_running_loop()), asyncio.Event()
    token, timer = inbox.expect(request, ended.set), inbox.loop.call_later(patience, ended.set)
    try:
        await ended.wait()
    finally:
        inbox.actions.pop(token, None)
        timer.cancel()


def chain(request: Request[Any], callback: FunctionType) -> bool:
    """Does the work of the done-callback of `asyncio.wrap_future`, if it is that, on its own loop.

    That saves a wake-up of the callback pool. A handler's waits go the ordinary way, on which they
    are watched for deadlocks.
    """
    loop = asyncio._get_running_loop()
    if callback.__module__ != "asyncio.futures" or loop is None or running_job.get() is not None:
        return False
    cells = dict(zip(callback.__code__.co_freevars, callback.__closure__ or (), strict=True))
    future = cells["destination"].cell_contents if "destination" in cells else None
    if not asyncio.isfuture(future) or future.get_loop() is not loop:
        return False
    if request.done():
        loop.call_soon(_copy_outcome, request, future)
    else:
        _Inbox.of(loop).expect(request, partial(_copy_outcome, request, future))
    return True


def _copy_outcome(request: Request[Any], future: asyncio.Future[Any]) -> None:
    try:
        if not future.done():
            asyncio.futures._copy_future_state(request, future)  # type: ignore[attr-defined]
    except TypeError as error:  # Before 3.12, for a `StopIteration`. The others must not miss out.
        future.set_exception(error)
