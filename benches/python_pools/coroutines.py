"""The coroutine handler. It stands apart so that no other row's workers import asyncio."""

import asyncio

from .handlers import echo


async def echo_later(value: object) -> object:
    await asyncio.sleep(0)
    return echo(value)
