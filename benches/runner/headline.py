"""The headline rows, each with a goal of its own."""

from . import contenders as c
from . import fields as f
from .row import Row, Task
from .targets import AtMost, Times, Unit
from .work import Reading, Work

RATE, TIME = Unit.PER_SECOND, Unit.SECONDS

POSTS_1 = Task("posts per second, 1 worker", RATE, Work("throughput"))
POSTS_2 = Task("posts per second, 2 workers", RATE, Work("throughput", workers=2))
FUTURES_1 = Task("futures per second, 1 worker", RATE, POSTS_1.work)
FUTURES_2 = Task("futures per second, 2 workers", RATE, POSTS_2.work)
ROUND_TRIP = Task("round trip", TIME, Work("round_trip"))
PARTS = Task("one request of three parts", TIME, Work("parts", workers=3))
AWAITED = Task("awaited from asyncio", TIME, Work("awaited"))
WRAPPED = Task("through run_in_executor", TIME, Work("wrapped"))
COMPLETED = Task("futures per second by as_completed", RATE, Work("completed", workers=2))
MEBIBYTE = Task("1 MiB there and back", TIME, Work("payload", amount=1 << 20))
CRASH = Task("from a crash to the next result", TIME, Work("crash", seconds=0.5))
# One hang can take seconds, and has nothing to gain from warm caches.
HANG = Task("lateness of the error after a hang in C", TIME, Work("hang", 1, 0, 0.5, False))
QUIET = Task("a call after 10 ms of quiet", TIME, Work("after_quiet", seconds=0.35))
IDLE = Task("idle for 1 s", Unit.WAKE_UPS, Work("round_trip", seconds=1, reading=Reading.WAKE_UPS))
FAR = Task("round trip", TIME, Work("elsewhere", seconds=0.3))
NAPS = Task("10 ms jobs per second, 16 threads each", RATE, Work("naps", workers=16))

C_ACROSS_AND_PREFORK = f.C_ACROSS._replace(references=(c.PREFORK,))
THREAD_FUTURES = f.THREADS_FACE.against(*f.WITH_THREAD_FUTURES)
PROCESS_FUTURES = f.PROCESSES_FACE.against(*f.WITH_PROCESS_FUTURES)

# A round trip of at most 1.3 times the peer's.
NEARLY_BARE = Times(0.77)
NO_SLOWER = Times(1, processor=2)
NO_WAKE_UPS = AtMost(0)

HEADLINE = (
    Row("c-thread-posts-1", f.C_THREADS, POSTS_1, Times(2)),
    Row("c-thread-posts-2", f.C_THREADS, POSTS_2, Times(2)),
    Row("c-thread-round-trip", f.C_THREADS, ROUND_TRIP, Times(10)),
    Row("c-thread-parts", f.C_THREADS, PARTS, Times(2)),
    Row("c-process-round-trip", C_ACROSS_AND_PREFORK, ROUND_TRIP, Times(4)),
    Row("c-process-posts-1", f.C_ACROSS, POSTS_1, Times(1)),
    Row("c-process-posts-2", f.C_ACROSS, POSTS_2, Times(1)),
    Row("py-thread-futures", f.PY_THREADS, FUTURES_1, Times(12)),
    Row("py-thread-round-trip", f.PY_THREADS, ROUND_TRIP, Times(10)),
    Row("py-process-futures", f.PY_PROCESSES, FUTURES_2, Times(20)),
    Row("py-process-round-trip", f.PY_PROCESSES, ROUND_TRIP, Times(40)),
    Row("py-process-asyncio", f.PY_PROCESSES, AWAITED, Times(10)),
    Row("py-process-mib", f.PY_PROCESSES, MEBIBYTE, Times(8)),
    Row("py-process-crash", f.PY_PROCESSES, CRASH, Times(3)),
    Row("py-process-hang", f.PY_PROCESSES.against(c.PEBBLE), HANG, AtMost(0.005)),
    Row("executor-thread-futures", f.THREADS_FACE, FUTURES_1, Times(12)),
    Row("executor-thread-round-trip", f.THREADS_FACE, ROUND_TRIP, Times(10)),
    Row("executor-thread-completed", THREAD_FUTURES, COMPLETED, Times(2)),
    Row("executor-thread-wrapped", THREAD_FUTURES, WRAPPED, Times(2)),
    Row("executor-process-futures", f.PROCESSES_FACE, FUTURES_2, Times(20)),
    Row("executor-process-round-trip", f.PROCESSES_FACE, ROUND_TRIP, Times(40)),
    Row("executor-process-completed", PROCESS_FUTURES, COMPLETED, Times(2)),
    Row("executor-process-asyncio", f.PROCESSES_FACE, AWAITED, Times(10)),
    Row("executor-process-wrapped", PROCESS_FUTURES, WRAPPED, Times(2)),
    Row("executor-process-mib", f.PROCESSES_FACE, MEBIBYTE, Times(8)),
    Row("executor-process-crash", f.PROCESSES_FACE, CRASH, Times(3)),
    Row("executor-process-hang", f.PROCESSES_FACE.against(c.PEBBLE), HANG, AtMost(0.005)),
    Row("nats-served", f.TO_A_SERVER, FAR, NEARLY_BARE),
    Row("nats-c-remote", f.C_FAR, FAR, NEARLY_BARE),
    Row("nats-py-remote", f.PY_FAR, AWAITED, NEARLY_BARE),
    Row("nats-celery", f.AGAINST_CELERY, FUTURES_2, Times(10)),
    Row("nats-two-servers", f.WITH_TWO, NAPS, Times(1.8)),
    Row("nats-three-servers", f.WITH_THREE, NAPS, Times(2.7)),
    Row("c-thread-quiet", f.C_THREADS, QUIET, NO_SLOWER),
    Row("c-process-quiet", f.C_PROCESSES, QUIET, NO_SLOWER),
    Row("py-thread-quiet", f.PY_THREADS, QUIET, NO_SLOWER),
    Row("py-process-quiet", f.PY_PROCESSES, QUIET, Times(2, processor=2)),
    Row("executor-thread-quiet", f.THREADS_FACE, QUIET, NO_SLOWER),
    Row("executor-process-quiet", f.PROCESSES_FACE, QUIET, Times(2, processor=2)),
    Row("c-thread-idle", f.C_THREADS, IDLE, NO_WAKE_UPS),
    Row("c-process-idle", f.C_PROCESSES, IDLE, NO_WAKE_UPS),
    Row("py-thread-idle", f.PY_THREADS, IDLE, NO_WAKE_UPS),
    Row("py-process-idle", f.PY_PROCESSES, IDLE, NO_WAKE_UPS),
    Row("executor-thread-idle", f.THREADS_FACE, IDLE, NO_WAKE_UPS),
    Row("executor-process-idle", f.PROCESSES_FACE, IDLE, NO_WAKE_UPS),
)
