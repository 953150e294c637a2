"""An order goes to several systems, nobody waits for it, and the next step hangs on their receipts.
The function's agent runs once, after every part has ended in whatever way. It sends the order
forward if all went well; if not, it undoes what was done and calls the requester back.
"""

from dataclasses import dataclass

import tymeac

scheduler = tymeac.Scheduler()


@dataclass
class Order:
    number: int
    kilograms: int
    reply_to: str  # The function by which its requester hears of trouble.


@scheduler.queue(isolation="thread")
def billing(order: Order) -> str:
    return f"invoice-{order.number}"


@scheduler.queue(isolation="process", max_workers=2, run_timeout="30s")
def carrier(order: Order) -> str:
    if order.kilograms > 30:
        raise ValueError(f"{order.kilograms} kg is too heavy")
    return f"label-{order.number}"


@scheduler.queue(isolation="thread")
def settle(parts: dict[str, tymeac.Request[str]], order: Order) -> None:
    """The agent. If it raises, the request goes to the stalled list, receipts and all."""
    receipts, problems = [], []
    for system, part in parts.items():
        try:
            receipts.append(part.result())
        except Exception as error:  # The handler's own, a crash, a time-out or a cancel.
            problems.append(f"{system}: {error}")
    if problems:
        for receipt in receipts:
            partner.post(f"void {receipt}")
        scheduler[order.reply_to].post(f"order {order.number} failed ({'; '.join(problems)})")
    else:
        partner.post(f"ship order {order.number} with {' and '.join(receipts)}")


# These two stand in for calls to other machines.
forwarded: list[str] = []
called_back: list[str] = []
partner = scheduler.add_queue("partner", forwarded.append, isolation="thread")
scheduler.add_queue("shop", called_back.append, isolation="thread")

place = scheduler.add_function("place", ["billing", "carrier"], agent="settle")

if __name__ == "__main__":
    with scheduler:
        place.post(Order(1, kilograms=4, reply_to="shop"))
        place.post(Order(2, kilograms=90, reply_to="shop"))
    for message in sorted(forwarded):
        print("forward:", message)
    for message in called_back:
        print("back:", message)
    for entry in scheduler.stalled():
        print("stalled:", entry.error)
