"""The rows beyond the headline: each case through each interface, against what can do the same."""

from collections.abc import Iterator

from . import contenders as c
from . import fields as f
from .contenders import first_program
from .headline import FUTURES_1, PARTS, RATE, ROUND_TRIP, TIME
from .row import Field, Row, Task
from .targets import Target, Times, Unit
from .work import Machine, Reading, Work

# Each key of the grid begins with one of these.
COLUMNS = {
    "c-thread": f.C_THREADS,
    "c-process": f.C_PROCESSES,
    "py-thread": f.PY_THREADS,
    "py-process": f.PY_PROCESSES,
}
Fields = tuple[Field | None, Field | None, Field | None, Field | None]
EACH: Fields = f.C_THREADS, f.C_PROCESSES, f.PY_THREADS, f.PY_PROCESSES

NO_WORSE = Times(1)
# Ten times the work may take 12.5 times as long.
IN_PROPORTION = Times(0.8)


def across(
    key: str,
    task: Task,
    fields: Fields = EACH,
    in_python: Work | None = None,
    goal: Target = NO_WORSE,
) -> Iterator[Row]:
    for column, field in zip(COLUMNS, fields, strict=True):
        if field is not None:
            work = task.work if field.tymeac.native else in_python or task.work
            yield Row(f"{column}-{key}", field, task._replace(work=work), goal)


def payloads() -> Iterator[Row]:
    for title, size in ("0 B", 0), ("4 KiB", 4 << 10), ("256 KiB", 256 << 10), ("16 MiB", 16 << 20):
        task = Task(f"{title} there and back", TIME, Work("payload", amount=size))
        # Python's threads pass a reference, whatever the size.
        yield from across(f"payload-{size}b", task, (*EACH[:2], None, EACH[3]))
    task = Task("256 MiB there and back", TIME, Work("payload", amount=256 << 20))
    yield from across("payload-256mib", task)


def jobs() -> Iterator[Row]:
    for key, title, in_c, in_python in (
        ("10us", "10 µs", Work("computing", 2, 10), Work("computing_briefly", 2)),
        ("1ms", "1 ms", Work("computing", 2, 1000), Work("computing", 2, 200)),
        ("mixed", "mixed length", Work("uneven", 2, 1000), Work("uneven", 2)),
    ):
        yield from across(f"jobs-{key}", Task(f"jobs of {title}", RATE, in_c), in_python=in_python)


def crowds() -> Iterator[Row]:
    for count in 8, 64:
        calls = Task(f"calls by {count} callers", RATE, Work("callers", 2, count))
        yield from across(f"{count}-callers", calls)
    for count in 8, 64:
        posts = Task(f"empty jobs for {count} workers", RATE, Work("throughput", count))
        yield from across(f"{count}-workers", posts)
    naps = Task("sleeps of 1 ms for 64 workers", RATE, Work("napping", 64, 1000))
    yield from across("sleepers", naps)

    # oneTBB's arenas share their threads, and loky has one pool.
    own_threads = f.C_THREADS.against(*(it for it in c.C_THREAD_PEERS if it != c.TBB))
    pools = f.PY_PROCESSES.against(c.STANDARD_PROCESSES, c.PROCESS_POOL)
    for count, fields in (
        (100, (own_threads, f.C_PROCESSES, f.PY_THREADS, pools)),
        (1000, (own_threads, f.C_PROCESSES, f.PY_THREADS, None)),
    ):
        task = Task(f"calls to {count:,} queues in turn", TIME, Work("queues", amount=count))
        yield from across(f"{count}-queues", task, fields)


def machines() -> Iterator[Row]:
    for key, title, machine in (
        ("pinned", "one core", Machine.ONE_CORE),
        ("busy", "a busy machine", Machine.BUSY),
    ):
        calls = Task(f"calls on {title}", RATE, Work("callers", amount=1, machine=machine))
        posts = Task(f"empty jobs on {title}", RATE, Work("throughput", 2, machine=machine))
        yield from across(f"{key}-calls", calls)
        yield from across(f"{key}-jobs", posts)
    yield from across("tail", Task("99th percentile of calls", TIME, Work("slow_round_trip")))


def piles() -> Iterator[Row]:
    million = Work("backlog", amount=1_000_000, warms_up=False)
    yield from across(
        "backlog", Task("a million waiting", RATE, million), (EACH[0], None, None, None)
    )
    tenths: Fields = (
        f.C_THREADS.against(c.C_THREAD_TENTH),
        f.C_PROCESSES.against(c.C_PROCESS_TENTH),
        f.PY_THREADS.against(c.PYTHON_THREAD_TENTH),
        f.PY_PROCESSES.against(c.PYTHON_PROCESS_TENTH),
    )
    task = Task("a million against 100,000", RATE, million, million._replace(amount=100_000))
    yield from across("growth", task, tenths, goal=IN_PROPORTION)

    pile = Work("pile", amount=200_000, warms_up=False, reading=Reading.MEMORY_PER_REQUEST)
    task = Task("memory for each waiting request", Unit.BYTES, pile)
    # A socket has no room for them.
    fields = f.C_THREADS, f.C_ACROSS, f.PY_THREADS, f.PY_PROCESSES
    yield from across("memory-waiting", task, fields, pile._replace(amount=20_000))
    naps = Work("napping", 32, 1000, reading=Reading.MEMORY)
    yield from across("memory-workers", Task("memory with 32 workers", Unit.BYTES, naps))


def features() -> Iterator[Row]:
    for key, title in (
        ("timed", "with time-outs"),
        ("keyed", "with a key"),
        ("delegated", "by delegate"),
        ("metered", "under flow control"),
    ):
        yield from across(f"{key}-call", Task(f"a call {title}", TIME, Work(key), ROUND_TRIP.work))
    for key, workload, title in (
        ("timed", "timed_throughput", "with time-outs"),
        ("ranked", "ranked", "of two priorities"),
        ("metered", "metered_throughput", "under flow control"),
    ):
        task = Task(f"empty jobs {title}", RATE, Work(workload), FUTURES_1.work)
        yield from across(f"{key}-jobs", task)

    cancelling: Fields = (
        f.C_THREADS.against(c.TOKIO),
        f.C_ACROSS.against(c.TOKIO),
        f.PY_THREADS.against(*f.WITH_THREAD_FUTURES),
        f.PY_PROCESSES.against(*f.WITH_PROCESS_FUTURES),
    )
    yield from across("cancels", Task("cancels", RATE, Work("cancels")), cancelling)
    yield from across("parts", PARTS, (None, f.C_ACROSS, f.PY_THREADS, f.PY_PROCESSES))
    nesting: Fields = (
        f.C_THREADS,
        f.C_ACROSS,
        f.PY_THREADS.against(c.TWO_EXECUTORS),
        f.PY_PROCESSES.against(*c.POOLS_WITH_MANAGER),
    )
    yield from across("nested", Task("a nested call", TIME, Work("nested")), nesting)
    deferring: Fields = (
        f.C_THREADS.against(c.ASIO, c.TOKIO),
        f.C_ACROSS.against(c.ASIO, c.TOKIO),
        f.PY_THREADS.against(c.LOOP_THREAD),
        Field("Python, process against a thread", c.PYTHON_PROCESS, (c.LOOP_THREAD,)),
    )
    yield from across("deferred", Task("deferred jobs", RATE, Work("deferred")), deferring)
    plugin = Task("a call to a plugin", TIME, Work("plugin"), ROUND_TRIP.work)
    yield from across("plugin", plugin, (*EACH[:2], None, None))
    client = Task("a call by a client", TIME, Work("client"), ROUND_TRIP.work)
    clients = None, f.C_PROCESSES, None, Field(f.PY_PROCESSES.title, c.CLIENT, (c.PROXY,))
    yield from across("client", client, clients, ROUND_TRIP.work)


def start_ups() -> Iterator[Row]:
    threads = Field(
        f.PY_THREADS.title,
        first_program("Tymeac", "Threads"),
        (first_program("ThreadPoolExecutor", "StandardThreads"),),
    )
    fresh = Field(
        f.PY_PROCESSES.title,
        first_program("Tymeac", "Processes"),
        tuple(first_program(it.lower(), it) for it in ("Spawn", "Forkserver", "Loky")),
    )
    forked = Field(
        f.PY_PROCESSES.title,
        first_program("Tymeac", "Forked"),
        (
            first_program("ProcessPoolExecutor", "StandardForked"),
            first_program("multiprocessing.Pool", "ForkedPool"),
        ),
    )
    task = Task("a program of one call", TIME, Work("start_up"))
    yield from across("start", task, (*EACH[:2], threads, fresh), ROUND_TRIP.work)
    task = Task("the same, by fork", TIME, ROUND_TRIP.work)
    yield from across("forking", task, (None, None, None, forked))


GRID = (*payloads(), *jobs(), *crowds(), *machines(), *piles(), *features(), *start_ups())
