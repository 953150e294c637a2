"""Who is measured, and how each one's program is built and started."""

import os
import subprocess
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

BENCHES = Path(__file__).resolve().parent.parent
# Relative to BENCHES, where everything runs: make cannot take a path with a space in it.
PROGRAMS = "../build/bench"


@dataclass(frozen=True)
class Contender:
    name: str
    # A program of the Makefile, or a module and class of python_pools.
    program: str
    native: bool

    @property
    def command(self) -> list[str]:
        if self.native:
            return [f"{PROGRAMS}/{self.program}"]
        return [sys.executable, "-m", "python_pools", self.program]

    @property
    def is_tymeac(self) -> bool:
        return self.name == "Tymeac"


C_THREAD = Contender("Tymeac", "tymeac_thread", native=True)
C_PROCESS = Contender("Tymeac", "tymeac_process", native=True)
TBB = Contender("oneTBB", "tbb", native=True)
ASIO = Contender("Boost.Asio", "asio", native=True)
TOKIO = Contender("tokio", "tokio", native=True)
C_THREAD_PEERS = (
    TBB,
    ASIO,
    Contender("GThreadPool", "glib", native=True),
    Contender("rayon", "rayon", native=True),
    TOKIO,
)
PREFORK = Contender("pre-forked worker", "prefork", native=True)

PYTHON_THREAD = Contender("Tymeac", "with_tymeac.Threads", native=False)
PYTHON_PROCESS = Contender("Tymeac", "with_tymeac.Processes", native=False)
THREAD_EXECUTOR = Contender("Tymeac", "with_tymeac_executors.Threads", native=False)
PROCESS_EXECUTOR = Contender("Tymeac", "with_tymeac_executors.Processes", native=False)
STANDARD_THREADS = Contender("ThreadPoolExecutor", "with_executors.Threads", native=False)
STANDARD_PROCESSES = Contender("ProcessPoolExecutor", "with_executors.Processes", native=False)
LOKY = Contender("loky", "with_loky.Processes", native=False)
PYTHON_THREAD_PEERS = (
    STANDARD_THREADS,
    Contender("multiprocessing ThreadPool", "with_multiprocessing.Threads", native=False),
)
PEBBLE = Contender("pebble", "with_pebble.Processes", native=False)
PROCESS_POOL = Contender("multiprocessing.Pool", "with_multiprocessing.Processes", native=False)
PYTHON_PROCESS_PEERS = (
    STANDARD_PROCESSES,
    PROCESS_POOL,
    PEBBLE,
    LOKY,
)
TWO_EXECUTORS = Contender("two ThreadPoolExecutors", "with_executors.NestedThreads", native=False)
POOLS_WITH_MANAGER = (
    Contender("ProcessPoolExecutor, manager", "with_managers.Executor", native=False),
    Contender("multiprocessing.Pool, manager", "with_managers.Multiprocessing", native=False),
)
LOOP_THREAD = Contender("run_coroutine_threadsafe", "with_asyncio.LoopThread", native=False)

BARE_C = Contender("nats.c at both ends", "nats_bare", native=True)
SERVED = Contender("Tymeac", "nats_served", native=True)
C_REMOTE = Contender("Tymeac", "nats_remote", native=True)
BARE_PYTHON = Contender("nats-py at both ends", "with_nats.Bare", native=False)
CELERY = Contender("Celery on Redis", "with_celery.Processes", native=False)
REMOTE_THREADS = Contender("Tymeac", "with_remote_queues.Threads", native=False)
REMOTE_PROCESSES = Contender("Tymeac", "with_remote_queues.Processes", native=False)
ONE_SERVER = Contender("one server", "with_remote_queues.Threads", native=False)
TWO_SERVERS = Contender("Tymeac", "with_remote_queues.TwoServers", native=False)
THREE_SERVERS = Contender("Tymeac", "with_remote_queues.ThreeServers", native=False)

C_THREAD_TENTH = Contender("a tenth as many", "tymeac_thread", native=True)
C_PROCESS_TENTH = Contender("a tenth as many", "tymeac_process", native=True)
PYTHON_THREAD_TENTH = Contender("a tenth as many", "with_tymeac.Threads", native=False)
PYTHON_PROCESS_TENTH = Contender("a tenth as many", "with_tymeac.Processes", native=False)
CLIENT = Contender("Tymeac", "with_clients.Client", native=False)
PROXY = Contender("a manager's proxy", "with_clients.Proxy", native=False)


def first_program(name: str, class_name: str) -> Contender:
    return Contender(name, f"first_programs.{class_name}", native=False)


def build(contenders: Iterable[Contender], prefix: Path | None) -> None:
    """Builds the programs of those that are native; Tymeac's against the installation `prefix`."""
    native = {contender for contender in contenders if contender.native}
    if not native:
        return
    make = ["make", "--silent", "--no-print-directory", f"OUT={PROGRAMS}"]
    if any(contender.is_tymeac or contender == BARE_C for contender in native):
        if prefix is None:
            sys.exit("Tymeac's C rows need --prefix")
        make.append(f"PREFIX={prefix.resolve()}")
        os.environ["PATH"] = f"{prefix.resolve()}/bin:{os.environ['PATH']}"
    targets = [contender.command[0] for contender in native]
    if subprocess.run(make + targets, cwd=BENCHES, stdout=sys.stderr, check=False).returncode:
        sys.exit("the native programs could not be built")
