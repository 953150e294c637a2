"""The workloads, by the names that the runner has for them. They are the same for every pool."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from . import coroutines, handlers, latencies, rates
from .latencies import round_trip
from .pool import Handler, Shape
from .rates import throughput
from .trial import Figure, Trial


class Workload(NamedTuple):
    run: Callable[[Trial], Figure]
    handler: Handler = handlers.echo
    run_timeout: float | None = None
    shape: Shape = Shape.PLAIN


WORKLOADS = {
    "throughput": Workload(throughput),
    "computing_briefly": Workload(throughput, handlers.compute_briefly),
    "computing": Workload(throughput, handlers.compute),
    "uneven": Workload(throughput, handlers.compute_unevenly),
    "napping": Workload(throughput, handlers.short_nap),
    "naps": Workload(throughput, handlers.nap),
    "deferred": Workload(throughput, coroutines.echo_later),
    "metered_throughput": Workload(throughput, shape=Shape.METERED),
    "timed_throughput": Workload(throughput, shape=Shape.TIMED),
    "ranked": Workload(throughput, shape=Shape.RANKED),
    "completed": Workload(rates.completed),
    "callers": Workload(rates.many_callers),
    "backlog": Workload(rates.backlog, handlers.pass_gate),
    "pile": Workload(rates.pile_up, handlers.pass_gate),
    "cancels": Workload(rates.cancels, handlers.pass_gate),
    "round_trip": Workload(round_trip),
    "slow_round_trip": Workload(latencies.slow_round_trip),
    "after_quiet": Workload(latencies.after_quiet),
    "payload": Workload(latencies.payload),
    "queues": Workload(latencies.in_turn, shape=Shape.QUEUES),
    "awaited": Workload(latencies.awaited),
    "wrapped": Workload(partial(latencies.awaited, is_wrapped=True)),
    "parts": Workload(latencies.parts, shape=Shape.PARTS),
    "nested": Workload(round_trip, shape=Shape.NESTED),
    "keyed": Workload(round_trip, shape=Shape.KEYED),
    "delegated": Workload(round_trip, shape=Shape.DELEGATED),
    "metered": Workload(round_trip, shape=Shape.METERED),
    "timed": Workload(round_trip, shape=Shape.TIMED),
    "crash": Workload(latencies.crash, handlers.crash),
    "hang": Workload(latencies.hang, handlers.hang, latencies.RUN_TIMEOUT_SECONDS),
}
