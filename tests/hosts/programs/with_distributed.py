"""A script that gives each executor to a `distributed.Worker`."""

import asyncio
import logging
import os

import kit
from distributed import Client, Scheduler, Worker

import tymeac

LOOPBACK = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}


def square(number):
    return number * number


async def use(client, kind):
    squares = client.map(square, range(10))
    pid = await client.submit(os.getpid)
    print(kind.__name__, await client.submit(sum, squares), pid == os.getpid())
    print(type(await client.submit(divmod, 1, 0).exception()).__name__)
    if kind is tymeac.ProcessPoolExecutor:
        error = await client.submit(kit.crash, "segfault").exception()
        print(type(error).__name__, error.signal)
    print(await client.submit(lambda: square(7)))


async def main():
    for kind in (tymeac.ThreadPoolExecutor, tymeac.ProcessPoolExecutor):
        async with (
            Scheduler(port=0, **LOOPBACK) as scheduler,
            Worker(scheduler.address, executor=kind(2), nthreads=2, **LOOPBACK),
            Client(scheduler.address, asynchronous=True) as client,
        ):
            await use(client, kind)


if __name__ == "__main__":
    logging.disable()
    asyncio.run(main())
