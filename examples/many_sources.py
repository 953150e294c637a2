"""A support screen shows several sources, and asking them in turn makes it as slow as their sum.
One function asks them side by side, and each pane is drawn as its part ends. An `async def`
handler holds no worker while it waits for a reply, and `after` joins two of the branches.
"""

import asyncio
from typing import Any

import tymeac

scheduler = tymeac.Scheduler()


@scheduler.queue(isolation="thread")
async def credit(customer: int) -> str:
    await asyncio.sleep(3600)  # This service is down today.
    return "good"


@scheduler.queue(isolation="thread")
async def orders(customer: int) -> list[str]:
    await asyncio.sleep(0.05)  # Stands in for a call over the network.
    return ["kettle", "toaster"]


@scheduler.queue(isolation="thread")
def plan(customer: int) -> str:
    return {7: "premium"}.get(customer, "basic")


@scheduler.queue(isolation="thread")
def advice(parts: dict[str, tymeac.Request[Any]], customer: int) -> str:
    is_loyal = parts["plan"].result() == "premium" and len(parts["orders"].result()) > 1
    return "offer free delivery" if is_loyal else "no offer"


screen = scheduler.add_function(
    "screen",
    ["credit", "orders", "plan", "advice"],
    after={"advice": ["orders", "plan"]},
    timeout="800ms",
)


async def draw(pane: str, part: tymeac.Request[Any]) -> None:
    try:
        print(f"{pane}: {await part}")
    except Exception as error:  # A handler's own, or a tymeac.Error. It spoils this pane alone.
        print(f"{pane}: unavailable ({type(error).__name__})")


async def main() -> None:
    async with scheduler:
        request = screen.submit(7)
        await asyncio.gather(*(draw(pane, part) for pane, part in request.parts.items()))


asyncio.run(main())
