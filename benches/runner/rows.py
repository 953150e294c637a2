"""The rows of the benchmark, with their peers and targets."""

from typing import NamedTuple

from .contenders import (
    ASIO,
    BARE_C,
    BARE_PYTHON,
    C_PROCESS,
    C_REMOTE,
    C_THREAD,
    C_THREAD_PEERS,
    CELERY,
    LOKY,
    LOOP_THREAD,
    ONE_SERVER,
    PEBBLE,
    POOLS_WITH_MANAGER,
    PREFORK,
    PROCESS_EXECUTOR,
    PYTHON_PROCESS,
    PYTHON_PROCESS_PEERS,
    PYTHON_THREAD,
    PYTHON_THREAD_PEERS,
    REMOTE_PROCESSES,
    REMOTE_THREADS,
    SERVED,
    STANDARD_PROCESSES,
    STANDARD_THREADS,
    THREAD_EXECUTOR,
    THREE_SERVERS,
    TOKIO,
    TWO_EXECUTORS,
    TWO_SERVERS,
    Contender,
)
from .measure import Work
from .targets import AtMost, Target, Times, Unit


class Task(NamedTuple):
    title: str
    unit: Unit
    work: Work


class Field(NamedTuple):
    title: str
    tymeac: Contender
    peers: tuple[Contender, ...]
    # Measured and listed, but not what the targets are set against.
    references: tuple[Contender, ...] = ()


class Row(NamedTuple):
    key: str
    field: Field
    task: Task
    first_step: Target | None
    goal: Target | None

    @property
    def title(self) -> str:
        return f"{self.field.title}: {self.task.title}"

    @property
    def contenders(self) -> tuple[Contender, ...]:
        return (self.field.tymeac, *self.field.peers, *self.field.references)


POSTS_1 = Task("posts per second, 1 worker", Unit.PER_SECOND, Work("throughput"))
POSTS_2 = Task("posts per second, 2 workers", Unit.PER_SECOND, Work("throughput", workers=2))
FUTURES_1 = Task("futures per second, 1 worker", Unit.PER_SECOND, POSTS_1.work)
FUTURES_2 = Task("futures per second, 2 workers", Unit.PER_SECOND, POSTS_2.work)
ROUND_TRIP = Task("round trip", Unit.SECONDS, Work("round_trip", seconds=0.2))
AWAITED = Task("awaited from asyncio", Unit.SECONDS, Work("awaited", seconds=0.2))
WRAPPED = Task("through run_in_executor", Unit.SECONDS, Work("wrapped", seconds=0.2))
COMPLETED = Task(
    "futures per second by as_completed", Unit.PER_SECOND, Work("completed", workers=2)
)
MEBIBYTE = Task("1 MiB there and back", Unit.SECONDS, Work("large_payload", seconds=0.2))
PARTS = Task("one request of three parts", Unit.SECONDS, Work("parts", workers=3, seconds=0.2))
NESTED = Task("a nested call", Unit.SECONDS, Work("nested", seconds=0.2))
DEFERRED = Task("deferred jobs per second", Unit.PER_SECOND, Work("deferred", seconds=0.2))
KEYED = Task("round trip with a key", Unit.SECONDS, Work("keyed", seconds=0.2))
DELEGATED = Task("round trip by delegate", Unit.SECONDS, Work("delegated", seconds=0.2))
METERED = Task("round trip under flow control", Unit.SECONDS, Work("metered", seconds=0.2))
FLOW = Task("futures per second under flow control", Unit.PER_SECOND, Work("metered_throughput"))
FAR = Task("round trip", Unit.SECONDS, Work("elsewhere", seconds=0.3))
NAPS = Task("10 ms jobs per second, 16 threads each", Unit.PER_SECOND, Work("naps", workers=16))
CRASH = Task("from a crash to the next result", Unit.SECONDS, Work("crash", seconds=0.5))
HANG = Task("lateness of the error after a hang in C", Unit.SECONDS, Work("hang", seconds=0.5))
QUIET = Task("a call after 10 ms of quiet", Unit.SECONDS, Work("after_quiet", seconds=0.35))
IDLE = Task("idle for 1 s", Unit.WAKE_UPS, Work("round_trip", seconds=0.05, then_idle=True))

C_THREADS = Field("C, thread", C_THREAD, C_THREAD_PEERS)
C_PROCESSES = Field("C, process", C_PROCESS, (PREFORK,))
C_ACROSS = Field("C, process against thread pools", C_PROCESS, C_THREAD_PEERS)
C_ACROSS_AND_PREFORK = C_ACROSS._replace(references=(PREFORK,))
C_THREADS_DEFERRING = C_THREADS._replace(peers=(ASIO, TOKIO))
C_ACROSS_DEFERRING = C_ACROSS._replace(peers=(ASIO, TOKIO))
PY_THREADS = Field("Python, thread", PYTHON_THREAD, PYTHON_THREAD_PEERS)
PY_PROCESSES = Field("Python, process", PYTHON_PROCESS, PYTHON_PROCESS_PEERS)
PY_WITH_TIMEOUTS = PY_PROCESSES._replace(peers=(PEBBLE,))
PY_THREADS_NESTING = PY_THREADS._replace(peers=(TWO_EXECUTORS,))
PY_PROCESSES_NESTING = PY_PROCESSES._replace(peers=POOLS_WITH_MANAGER)
PY_THREADS_DEFERRING = PY_THREADS._replace(peers=(LOOP_THREAD,))
PY_ACROSS_DEFERRING = Field("Python, process against a thread", PYTHON_PROCESS, (LOOP_THREAD,))
THREADS_FACE = Field("Thread executor", THREAD_EXECUTOR, PYTHON_THREAD_PEERS)
PROCESSES_FACE = Field("Process executor", PROCESS_EXECUTOR, PYTHON_PROCESS_PEERS)
FACE_WITH_TIMEOUTS = PROCESSES_FACE._replace(peers=(PEBBLE,))
# Only these peers have futures.
THREAD_FUTURES = THREADS_FACE._replace(peers=(STANDARD_THREADS,))
PROCESS_FUTURES = PROCESSES_FACE._replace(peers=(STANDARD_PROCESSES, PEBBLE, LOKY))
TO_A_SERVER = Field("NATS, a plain C client to a server", SERVED, (BARE_C,))
C_FAR = Field("NATS, a remote queue in C", C_REMOTE, (BARE_C,))
PY_FAR = Field("NATS, a remote queue in Python", REMOTE_THREADS, (BARE_PYTHON,))
AGAINST_CELERY = Field("NATS, Python processes", REMOTE_PROCESSES, (CELERY,))
WITH_TWO = Field("NATS, two servers", TWO_SERVERS, (ONE_SERVER,))
WITH_THREE = Field("NATS, three servers", THREE_SERVERS, (ONE_SERVER,))

# A round trip of at most 1.3 times the peer's.
NEARLY_BARE = Times(0.77)
NO_SLOWER = Times(1, processor=2)
NO_WAKE_UPS = AtMost(0)

# No key is part of another, so that --only with a whole key picks one row.
ROWS = (
    Row("c-thread-posts-1", C_THREADS, POSTS_1, Times(1), Times(2)),
    Row("c-thread-posts-2", C_THREADS, POSTS_2, Times(1), Times(2)),
    Row("c-thread-round-trip", C_THREADS, ROUND_TRIP, Times(3), Times(10)),
    Row("c-process-round-trip", C_ACROSS_AND_PREFORK, ROUND_TRIP, Times(1), Times(4)),
    Row("c-process-posts-1", C_ACROSS, POSTS_1, Times(0.25), Times(1)),
    Row("c-process-posts-2", C_ACROSS, POSTS_2, Times(0.25), Times(1)),
    Row("py-thread-futures", PY_THREADS, FUTURES_1, Times(4), Times(12)),
    Row("py-thread-round-trip", PY_THREADS, ROUND_TRIP, Times(3), Times(10)),
    Row("py-process-futures", PY_PROCESSES, FUTURES_2, Times(8), Times(20)),
    Row("py-process-round-trip", PY_PROCESSES, ROUND_TRIP, Times(15), Times(40)),
    Row("py-process-asyncio", PY_PROCESSES, AWAITED, None, Times(10)),
    Row("py-process-mib", PY_PROCESSES, MEBIBYTE, Times(3), Times(8)),
    Row("py-process-crash", PY_PROCESSES, CRASH, Times(1), Times(3)),
    Row("py-process-hang", PY_WITH_TIMEOUTS, HANG, AtMost(0.020), AtMost(0.005)),
    Row("executor-thread-futures", THREADS_FACE, FUTURES_1, Times(4), Times(12)),
    Row("executor-thread-round-trip", THREADS_FACE, ROUND_TRIP, Times(3), Times(10)),
    Row("executor-thread-completed", THREAD_FUTURES, COMPLETED, None, Times(2)),
    Row("executor-thread-wrapped", THREAD_FUTURES, WRAPPED, None, Times(2)),
    Row("executor-process-futures", PROCESSES_FACE, FUTURES_2, Times(8), Times(20)),
    Row("executor-process-round-trip", PROCESSES_FACE, ROUND_TRIP, Times(15), Times(40)),
    Row("executor-process-completed", PROCESS_FUTURES, COMPLETED, None, Times(2)),
    Row("executor-process-asyncio", PROCESSES_FACE, AWAITED, None, Times(10)),
    Row("executor-process-wrapped", PROCESS_FUTURES, WRAPPED, None, Times(2)),
    Row("executor-process-mib", PROCESSES_FACE, MEBIBYTE, Times(3), Times(8)),
    Row("executor-process-crash", PROCESSES_FACE, CRASH, Times(1), Times(3)),
    Row("executor-process-hang", FACE_WITH_TIMEOUTS, HANG, AtMost(0.020), AtMost(0.005)),
    Row("c-thread-parts", C_THREADS, PARTS, None, Times(2)),
    Row("c-process-parts", C_ACROSS, PARTS, None, None),
    Row("py-thread-parts", PY_THREADS, PARTS, None, Times(2)),
    Row("py-process-parts", PY_PROCESSES, PARTS, None, Times(2)),
    Row("c-thread-nested", C_THREADS, NESTED, None, Times(2)),
    Row("c-process-nested", C_ACROSS, NESTED, None, None),
    Row("py-thread-nested", PY_THREADS_NESTING, NESTED, None, Times(2)),
    Row("py-process-nested", PY_PROCESSES_NESTING, NESTED, None, Times(2)),
    Row("c-thread-deferred", C_THREADS_DEFERRING, DEFERRED, None, Times(2)),
    Row("c-process-deferred", C_ACROSS_DEFERRING, DEFERRED, None, None),
    Row("py-thread-deferred", PY_THREADS_DEFERRING, DEFERRED, None, Times(2)),
    Row("py-process-deferred", PY_ACROSS_DEFERRING, DEFERRED, None, None),
    Row("c-thread-keyed", C_THREADS, KEYED, None, Times(2)),
    Row("c-process-keyed", C_ACROSS, KEYED, None, Times(2)),
    Row("py-thread-keyed", PY_THREADS, KEYED, None, Times(2)),
    Row("py-process-keyed", PY_PROCESSES, KEYED, None, Times(2)),
    Row("c-thread-delegated", C_THREADS, DELEGATED, None, Times(2)),
    Row("c-process-delegated", C_ACROSS, DELEGATED, None, Times(2)),
    Row("py-thread-delegated", PY_THREADS, DELEGATED, None, Times(2)),
    Row("py-process-delegated", PY_PROCESSES, DELEGATED, None, Times(2)),
    Row("c-thread-metered", C_THREADS, METERED, None, Times(2)),
    Row("c-process-metered", C_ACROSS, METERED, None, Times(2)),
    Row("py-thread-metered", PY_THREADS, METERED, None, Times(2)),
    Row("py-process-metered", PY_PROCESSES, METERED, None, Times(2)),
    Row("py-thread-flow", PY_THREADS, FLOW, None, Times(2)),
    Row("py-process-flow", PY_PROCESSES, FLOW, None, Times(2)),
    Row("nats-served", TO_A_SERVER, FAR, None, NEARLY_BARE),
    Row("nats-c-remote", C_FAR, FAR, None, NEARLY_BARE),
    Row("nats-py-remote", PY_FAR, AWAITED, None, NEARLY_BARE),
    Row("nats-celery", AGAINST_CELERY, FUTURES_2, None, Times(10)),
    Row("nats-two-servers", WITH_TWO, NAPS, None, Times(1.8)),
    Row("nats-three-servers", WITH_THREE, NAPS, None, Times(2.7)),
    Row("c-thread-quiet", C_THREADS, QUIET, NO_SLOWER, None),
    Row("c-process-quiet", C_PROCESSES, QUIET, NO_SLOWER, None),
    Row("py-thread-quiet", PY_THREADS, QUIET, NO_SLOWER, None),
    Row("py-process-quiet", PY_PROCESSES, QUIET, NO_SLOWER, Times(2, processor=2)),
    Row("executor-thread-quiet", THREADS_FACE, QUIET, NO_SLOWER, None),
    Row("executor-process-quiet", PROCESSES_FACE, QUIET, NO_SLOWER, Times(2, processor=2)),
    Row("c-thread-idle", C_THREADS, IDLE, NO_WAKE_UPS, None),
    Row("c-process-idle", C_PROCESSES, IDLE, NO_WAKE_UPS, None),
    Row("py-thread-idle", PY_THREADS, IDLE, NO_WAKE_UPS, None),
    Row("py-process-idle", PY_PROCESSES, IDLE, NO_WAKE_UPS, None),
    Row("executor-thread-idle", THREADS_FACE, IDLE, NO_WAKE_UPS, None),
    Row("executor-process-idle", PROCESSES_FACE, IDLE, NO_WAKE_UPS, None),
)
