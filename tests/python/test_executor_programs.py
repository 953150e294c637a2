"""Whole programs that use the executors in the ways that people do.

Those that the standard library can run too must print the same under both.
"""

import os
import signal
import subprocess
import sys
from textwrap import dedent, indent

import pytest
from kit import PATIENCE

PRELUDE = """\
import multiprocessing as mp, os, sys, time
from {} import ProcessPoolExecutor, ThreadPoolExecutor
"""


@pytest.fixture
def run(tmp_path):
    def run(definitions, work, method=None, *, source="tymeac", style="guarded"):
        """The program has a context `ctx`, which is `None` unless it has a `method`."""
        work = dedent(work)
        if style == "guarded":
            work = 'if __name__ == "__main__":\n' + indent(work, "    ")
        context = f"ctx = mp.get_context({method!r})\n" if method else "ctx = None\n"
        text = PRELUDE.format(source) + context + dedent(definitions) + "\n" + work
        (tmp_path / "script.py").write_text(text)
        done = subprocess.run(
            [sys.executable, *(["-c", text] if style == "notebook" else ["script.py"])],
            cwd=tmp_path,
            capture_output=True,
            text=True,
            timeout=PATIENCE,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout.splitlines()

    return run


@pytest.fixture(params=["spawn", "fork"])
def method(request):
    return request.param


@pytest.fixture
def alike(run):
    def alike(definitions, work, method="spawn"):
        output = run(definitions, work, method)
        assert output == run(definitions, work, method, source="concurrent.futures")
        return output

    return alike


@pytest.fixture(params=["guarded", "unguarded", "notebook"])
def style(request):
    return request.param


def test_an_initializer_sets_a_global_of_the_script(run, style):
    definitions = """
        model = None
        def load(name):
            global model, library
            import ctypes
            model, library = name.upper(), ctypes.CDLL(None)
            assert library.abs(-1) == 1
        def predict(n):
            return model, library.abs(n)
        """
    work = """
        load("the host's")
        with ProcessPoolExecutor(2, initializer=load, initargs=("large",)) as executor:
            print(*executor.map(predict, [-1, -2]))
        """
    assert run(definitions, work, style=style) == ["('LARGE', 1) ('LARGE', 2)"]


def test_a_library_loaded_at_the_top_of_the_script(alike):
    definitions = """
        import ctypes
        libm = ctypes.CDLL("libm.so.6")
        libm.cbrt.argtypes, libm.cbrt.restype = [ctypes.c_double], ctypes.c_double
        def root(x):
            return libm.cbrt(x)
        """
    work = "with ProcessPoolExecutor(2, ctx) as executor: print(*executor.map(root, [1, 8]))"
    assert alike(definitions, work) == ["1.0 2.0"]


@pytest.mark.parametrize("method", ["spawn", "forkserver", "fork"])
def test_multiprocessings_objects_in_initargs(alike, method):
    definitions = """
        def keep(*shared):
            global lock, queue, total, array, event, pipe
            lock, queue, total, array, event, pipe = shared
        def work(n):
            event.wait()
            with lock:
                total.value += n
                pipe.send(n)
            array[n] = n * n
            queue.put(bytes(100_000))
        """
    work = """
        here, there = ctx.Pipe()
        shared = ctx.Lock(), ctx.Queue(), ctx.Value("i"), ctx.Array("d", 8), ctx.Event(), there
        _, queue, total, array, event, _ = shared
        executor = ProcessPoolExecutor(2, ctx, keep, shared)
        submitted = [executor.submit(work, n) for n in range(8)]
        event.set()
        [it.result() for it in submitted]
        # The workers still have most of this to send as they close.
        executor.shutdown(wait=False)
        print(sum(len(queue.get()) for _ in range(8)), total.value, array[7])
        print(sorted(here.recv() for _ in range(8)))
        """
    assert alike(definitions, work, method) == ["800000 28 49.0", str(list(range(8)))]


def test_initargs_outlive_the_programs_own_references_and_a_crash(run):
    definitions = """
        def keep(*shared):
            global lock, pipe
            lock, pipe = shared
        def say(text):
            with lock:
                pipe.send(text)
        """
    work = """
        import functools, gc
        here, there = ctx.Pipe()
        executor = ProcessPoolExecutor(1, ctx, functools.partial(keep, ctx.Lock()), (there,))
        executor.submit(time.sleep, 0.1), executor.submit(os.abort), executor.submit(say, "still")
        there.close()
        del executor
        gc.collect()
        print(here.recv())
        try:
            here.recv()
        except EOFError:
            print("closed")
        """
    assert run(definitions, work, "spawn") == ["still", "closed"]


def drop_an_executor(run, finalizer, meanwhile=""):
    """`meanwhile` runs once its initargs have begun their `finalizer`, which may await `may_go`."""
    definitions = f"""
        import gc, threading
        is_going, may_go = threading.Event(), threading.Event()
        class Licence:
            def __reduce__(self):
                return int, ()
            def __del__(self):
                is_going.set()
                {finalizer}
        """
    work = """
        executor = ProcessPoolExecutor(1, None, id, (Licence(),))
        executor.submit(time.sleep, 0.1)
        del executor
        gc.collect()
        is_going.wait()
        """
    return run(definitions, dedent(work) + dedent(meanwhile))


def test_the_exit_waits_for_the_finalizers_of_a_dropped_executor_s_initargs(run):
    assert drop_an_executor(run, 'time.sleep(0.2); print("returned")') == ["returned"]


def test_a_slow_finalizer_of_initargs_does_not_hold_up_another_executors_shutdown(run):
    meanwhile = """
        with ThreadPoolExecutor(1) as other:
            other.submit(int)
        may_go.set()
        """
    assert drop_an_executor(run, "print(may_go.wait(10))", meanwhile) == ["True"]


@pytest.mark.parametrize("made", ["Lock()", "Queue()", "Value('i')"])
def test_a_fork_contexts_object_is_refused_with_the_remedy(run, made):
    work = f"""
        executor = ProcessPoolExecutor(initializer=id, initargs=(ctx.{made},))
        try:
            executor.submit(int)
        except TypeError as error:
            print(error)
        """
    (message,) = run("", work, "fork")
    assert 'mp_context=multiprocessing.get_context("fork")' in message


@pytest.mark.parametrize("made", ["Lock()", "Pipe()[0]"])
def test_a_global_that_only_a_fork_can_carry_is_named_with_the_remedy(run, style, made):
    work = f"""
        shared = ctx.{made}
        print(repr(ProcessPoolExecutor().submit(use).exception()))
        """
    (message,) = run("def use(): return str(shared)", work, "fork", style=style)
    assert message.startswith("TypeError")
    assert "the global \\'shared\\'" in message
    assert 'get_context("fork")' in message


def test_a_program_that_leans_on_fork(alike):
    definitions = """
        import signal, threading
        class Large:
            def __reduce__(self):
                os._exit(3)
        def work(n):
            with counter.get_lock():
                counter.value += n
            queue.put(n)
            os.pwrite(file.fileno(), b"%d" % n, n)
            signal.raise_signal(signal.SIGUSR1)
            return isinstance(large, Large), len(heard) > 0
        """
    work = """
        counter, queue, large, heard = ctx.Value("i"), ctx.Queue(), Large(), []
        signal.signal(signal.SIGUSR1, lambda *_: heard.append(1))
        print("once")
        with open("file", "w+") as file, ProcessPoolExecutor(2, ctx) as executor:
            print(set(executor.map(work, range(4))), counter.value, file.read())
            print(sorted(queue.get() for _ in range(4)))
        """
    expected = ["once", "{(True, True)} 6 0123", "[0, 1, 2, 3]"]
    assert alike(definitions, work, "fork") == expected


def test_a_fork_from_a_thread_of_a_busy_host_survives_crashes(run):
    work = """
        def use():
            with ProcessPoolExecutor(1, ctx) as executor:
                stack = executor.submit(crash).exception().stack
                return "in crash" in stack, "in use" in stack, executor.submit(abs, -1).result()
        with ProcessPoolExecutor(1) as other, ThreadPoolExecutor(2) as threads:
            other.submit(time.sleep, 0.1)
            print(threads.submit(use).result(), other.submit(abs, -2).result())
        """
    assert run("def crash(): os.abort()", work, "fork") == ["(True, False, 1) 2"]


@pytest.mark.parametrize("pool", ["executor", "early executor", "scheduler"])
def test_a_worker_starts_no_tracker_that_would_remove_the_hosts_shared_memory(run, method, pool):
    definitions = """
        import tymeac
        from multiprocessing import shared_memory
        def children(memory):
            with open("/proc/thread-self/children") as listed:
                return listed.read().split()
        """
    work = f"""
        with ProcessPoolExecutor(1, ctx) as executor, tymeac.Scheduler() as scheduler:
            if {pool == "early executor"}:
                executor.submit(int).result()
            memory = shared_memory.SharedMemory(create=True, size=1)
            if {pool == "scheduler"}:
                print(scheduler.add_queue("work", children, isolation="process")(memory))
            else:
                print(executor.submit(children, memory).result())
        memory.close(), memory.unlink()
        """
    assert run(definitions, work, method) == ["[]"]


def test_proxies_connections_and_shared_memory_as_arguments(alike, method):
    definitions = """
        from multiprocessing import shared_memory
        def work(table, pipe, memory):
            table["seen"] = memory.buf[0]
            memory.buf[0] = 2
            pipe.send("hello")
        """
    work = """
        memory = shared_memory.SharedMemory(create=True, size=1)
        memory.buf[0] = 1
        here, there = ctx.Pipe()
        with ctx.Manager() as manager:
            table = manager.dict()
            with ProcessPoolExecutor(1, ctx) as executor:
                executor.submit(work, table, there, memory).result()
            print(dict(table), here.recv(), memory.buf[0])
        memory.close(), memory.unlink()
        """
    assert alike(definitions, work, method) == ["{'seen': 1} hello 2"]


def test_a_worker_does_not_remove_shared_memory_that_came_into_use_later(run):
    work = """
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
            executor.submit(int).result()
            from multiprocessing.shared_memory import SharedMemory
            memory = SharedMemory(create=True, size=1)
            list(executor.map(id, [memory] * 5))
        memory.close(), memory.unlink()
        print("still there")
        """
    assert run("", work) == ["still there"]


def test_a_worker_is_a_child_of_multiprocessing(alike, method):
    definitions = """
        def describe():
            own = mp.current_process()
            child = mp.Process(target=int)
            child.start(), child.join()
            names = own.name, mp.parent_process().name, mp.get_start_method()
            return *names, own.daemon, child.exitcode, mp.parent_process().pid
        """
    work = """
        with ProcessPoolExecutor(1, ctx) as executor:
            *facts, parent = executor.submit(describe).result()
        print(*facts, parent == os.getpid())
        """
    expected = f"{method.title()}Process-1 MainProcess {method} False 0 True"
    assert alike(definitions, work, method) == [expected]


def test_a_worker_ends_as_an_interpreter_does(alike):
    definitions = """
        import atexit, threading
        def begin():
            global log
            log = open("log", "w")
            atexit.register(print, "at exit")
        def work():
            log.write("never flushed")
            threading.Timer(0.05, print, ["from a thread"]).start()
        """
    work = """
        with ProcessPoolExecutor(1, ctx, begin) as executor:
            executor.submit(work)
        print(open("log").read())
        """
    assert alike(definitions, work) == ["from a thread", "at exit", "never flushed"]


@pytest.mark.parametrize("made", ["random.Random()", "numpy.random.default_rng()"])
def test_a_generator_that_an_import_makes_is_each_workers_own(run, made):
    definitions = f"""
        import {made.partition(".")[0]}
        generator = {made}
        def draw():
            return generator.random()
        """
    work = """
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
            print(len({executor.submit(draw).result() for _ in range(3)}))
        """
    assert run(definitions, work) == ["3"]


def test_a_file_that_an_import_opens_is_not_shared_among_workers(run):
    definitions = """
        source = open(__file__, "rb", buffering=0)
        def read():
            return source.read(6)
        """
    work = """
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
            print({executor.submit(read).result() for _ in range(3)})
        """
    assert run(definitions, work) == ["{b'import'}"]


def test_an_initializer_comes_before_the_import_of_a_jobs_module(alike, tmp_path):
    (tmp_path / "device.py").write_text(
        "import os\nDEVICE = os.environ.get('DEVICE')\ndef which(): return DEVICE\n"
    )
    work = """
        import device
        with ProcessPoolExecutor(1, ctx, choose) as executor:
            print(executor.submit(device.which).result())
        """
    assert alike("def choose(): os.environ['DEVICE'] = 'second'", work) == ["second"]


def test_the_path_folder_and_environment_are_those_of_the_first_submit(alike, tmp_path, method):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "helper.py").write_text(
        "import os\ndef look(): return os.path.basename(os.getcwd()), os.environ['MODE']\n"
    )
    work = """
        with ProcessPoolExecutor(1, ctx) as executor:
            sys.path.append(os.path.abspath("lib"))
            import helper
            os.chdir("lib")
            os.environ["MODE"] = "then"
            first = executor.submit(helper.look)
            os.environ["MODE"] = "later"
            os.chdir("/")
            print(*first.result())
        """
    assert alike("", work, method) == ["lib then"]


def test_a_notebook_that_changes_folder_keeps_its_own_modules(run, tmp_path):
    (tmp_path / "shapes.py").write_text("class Square: side = 2\ndef make(): return Square()\n")
    work = """
        import shapes
        os.chdir("/")
        with ProcessPoolExecutor(1) as executor:
            print(executor.submit(getattr, shapes.Square(), "side").result())
            print(type(executor.submit(shapes.make).result()) is shapes.Square)
        """
    assert run("", work, style="notebook") == ["2", "True"]


def test_classes_of_the_script_go_out_and_come_back(run, style):
    definitions = """
        import dataclasses, enum
        class Kind(enum.Enum):
            SMALL, LARGE = 1, 2
        class TooLarge(Exception):
            pass
        @dataclasses.dataclass(frozen=True)
        class Box:
            size: int
            kind: Kind = Kind.SMALL
            def grown(self):
                if self.size > LIMIT:
                    raise TooLarge(self)
                return Box(self.size + 1, Kind.LARGE)
        LIMIT = 5
        """
    work = """
        with ProcessPoolExecutor(2) as executor:
            for n in range(5):
                assert executor.submit(Box(n).grown).result() == Box(n + 1, Kind.LARGE)
                assert executor.submit(Box, n).result() == Box(n)
            LIMIT = 0
            error = executor.submit(Box.grown, Box(1)).exception()
            print(type(error) is TooLarge, error.args == (Box(1),))
        """
    assert run(definitions, work, style=style) == ["True True"]


@pytest.mark.parametrize("method", [None, "fork"])
def test_each_job_has_the_code_and_globals_that_it_was_submitted_with(run, style, method):
    definitions = """
        class Settings:
            unit = "m"
        table = list(range(10_000))
        def scale(n):
            return n * table[1]
        def show(n, prefix=""):
            return f"{prefix}{scale(n)}{Settings.unit}"
        """
    work = """
        with ProcessPoolExecutor(2, ctx) as executor:
            executor.submit(int).result()
            executor.scheduler.pause("executor")
            first_table, submitted = table, [executor.submit(show, 1)]
            def again():
                submitted.append(executor.submit(show, 1))
            table = list(range(1, 10_000))
            again()
            Settings.unit = "km"
            again()
            show.__defaults__ = ("~",)
            again()
            table = first_table
            again()
            def scale(n):
                return -n
            again()
            def show(n):
                return "new"
            again()
            executor.scheduler.resume("executor")
            print(*(it.result() for it in submitted))
        """
    assert run(definitions, work, method, style=style) == ["1m 2m 2km ~2km ~1km ~-1km new"]


@pytest.mark.parametrize("method", [None, "fork"])
def test_a_job_that_is_overtaken_does_not_see_what_was_rebound_after_it(run, style, method):
    definitions = """
        class Settings:
            unit = "m"
        size = 1
        def show(prefix=""):
            return f"{prefix}{size}{Settings.unit}"
        """
    work = """
        with ProcessPoolExecutor(1, ctx) as executor:
            executor.submit(int).result()
            executor.scheduler.pause("executor")
            overtaken = executor.submit(show)
            size, Settings.unit, show.__defaults__ = 2, "km", ("~",)
            urgent, last = executor.options(priority=1).submit(show), executor.submit(show)
            executor.scheduler.resume("executor")
            print(urgent.result(), overtaken.result(), last.result())
        """
    assert run(definitions, work, method, style=style) == ["~2km 1m ~2km"]


def test_an_overtaken_job_has_the_worker_s_own_global_if_that_cannot_be_sent(run):
    definitions = """
        import threading
        lock = threading.Lock()
        def has_lock():
            return lock is not None
        """
    work = """
        with ProcessPoolExecutor(1) as executor:
            executor.submit(int).result()
            executor.scheduler.pause("executor")
            overtaken = executor.submit(has_lock)
            lock = None
            urgent = executor.options(priority=1).submit(has_lock)
            executor.scheduler.resume("executor")
            print(urgent.result(), overtaken.result())
        """
    assert run(definitions, work) == ["False True"]


def test_lambdas_and_closures_bring_what_they_have_at_that_moment(run, style):
    work = """
        def counter():
            seen = []
            def count():
                seen.append(1)
                return len(seen)
            return seen, count
        with ProcessPoolExecutor(1) as executor:
            seen, count = counter()
            print(*(executor.submit(count).result() for _ in range(2)), end=" ")
            seen.append(1)
            print(executor.submit(count).result())
            submitted = []
            for n in range(3):
                submitted += executor.submit(lambda: n), executor.submit(lambda n=n: -n)
            print(*(it.result() for it in submitted))
        """
    assert run("", work, style=style) == ["1 1 2", "0 0 1 -1 2 -2"]


def test_a_large_global_goes_neither_with_each_request_nor_with_each_result(run, style):
    definitions = """
        TABLE = os.urandom(1 << 20)
        class Entry:
            def size(self):
                return len(TABLE)
        def look(entry):
            entry.found = entry.size()
            return entry
        """
    work = """
        with ProcessPoolExecutor(2, max_payload="20KiB") as executor:
            print({entry.found for entry in executor.map(look, [Entry()] * 10)})
        """
    assert run(definitions, work, style=style) == ["{1048576}"]


def test_old_versions_of_a_large_global_are_not_kept(run):
    work = """
        import tracemalloc
        tracemalloc.start()
        with ProcessPoolExecutor(1) as executor:
            for n in range(30):
                TABLE = bytes([n]) * (1 << 20)
                exec("def first(): return TABLE[0]")
                assert executor.submit(first).result() == n
            print(tracemalloc.get_traced_memory()[0] < 10 << 20)
        """
    assert run("", work, style="notebook") == ["True"]


def test_print_logging_and_tqdm(alike, method):
    definitions = """
        import logging
        logging.basicConfig(stream=sys.stdout, level=logging.INFO, format="%(processName)s logs")
        def work(n):
            print("prints")
            logging.info("")
        """
    work = """
        import io, tqdm
        from concurrent.futures import as_completed
        with ProcessPoolExecutor(1, ctx) as executor:
            submitted = [executor.submit(work, n) for n in range(1)]
            for future in tqdm.tqdm(as_completed(submitted), total=1, file=(bar := io.StringIO())):
                future.result()
        print("1/1" in bar.getvalue())
        """
    expected = ["prints", f"{method.title()}Process-1 logs", "True"]
    assert alike(definitions, work, method) == expected


def test_records_that_an_initializer_routes_itself_appear_once(alike):
    definitions = """
        import logging.handlers
        def route(queue):
            logging.root.addHandler(logging.handlers.QueueHandler(queue))
        def warn():
            logging.getLogger("job").warning("said")
        """
    work = """
        logging.basicConfig(stream=sys.stdout, format="%(message)s")
        queue = ctx.Queue()
        with ProcessPoolExecutor(1, ctx, route, (queue,)) as executor:
            executor.submit(warn)
        logging.root.handle(queue.get())
        """
    assert alike(definitions, work) == ["said"]


def test_a_modules_executors_are_a_workers_own_there(alike, method):
    definitions = """
        threads = ThreadPoolExecutor(2)
        def inner(n):
            return n * n
        def outer(n):
            with ProcessPoolExecutor(1, ctx) as processes:
                square = processes.submit(inner, n).result()
            return square, threads.submit(os.getpid).result() == os.getpid()
        """
    work = "with ProcessPoolExecutor(1, ctx) as executor: print(*executor.map(outer, [2, 3]))"
    assert alike(definitions, work, method) == ["(4, True) (9, True)"]


def test_an_executor_outside_the_guard_is_an_error_and_no_flood_of_processes(run):
    definitions = """
        with ProcessPoolExecutor(1) as executor:
            error = executor.submit(int).exception()
        """
    (message,) = run(definitions, "print(str(error).splitlines()[0])")
    assert 'Put that under `if __name__ == "__main__":`' in message


@pytest.mark.parametrize("kind", ["Thread", "Process"])
def test_work_is_finished_before_atexit_hooks_which_cannot_submit(alike, kind):
    work = f"""
        import atexit
        executor = {kind}PoolExecutor(1)
        last = [executor.submit(time.sleep, 0.05) for _ in range(2)][-1]
        @atexit.register
        def report():
            try:
                executor.submit(int)
            except RuntimeError as error:
                print(last.done(), "cannot schedule new futures" in str(error))
        """
    assert alike("", work) == ["True True"]


@pytest.mark.parametrize("kind", ["Thread", "Process"])
def test_a_forked_copy_of_the_host_gets_workers_of_its_own(run, kind):
    work = f"""
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        executor = {kind}PoolExecutor(1)
        first = executor.submit(where).result()
        if (child := os.fork()) == 0:
            sys.exit(executor.submit(where).result() == first)
        print(os.waitpid(child, 0)[1], executor.submit(where).result() == first)
        """
    assert run("def where(): return os.getpid()", work) == ["0 True"]


@pytest.mark.parametrize("kind", ["Thread", "Process"])
def test_ctrl_c_leaves_promptly_with_one_traceback(host, gate, kind):
    source = f"""
        with tymeac.{kind}PoolExecutor(2) as executor:
            list(executor.map(gate.hold, range(10)))
        """
    started = host(source, "unused")
    gate.await_notes(2)
    os.killpg(started.pid, signal.SIGINT)
    status, _, errors = started.finish()
    assert (status, errors.count("Traceback"), len(gate.notes())) == (-signal.SIGINT, 1, 2)


def test_a_thread_job_can_fork_a_multiprocessing_child(run):
    work = """
        import warnings
        warnings.simplefilter("ignore", DeprecationWarning)
        def fork():
            (child := ctx.Process(target=print, args=("child",))).start()
            child.join()
            return child.exitcode
        with ThreadPoolExecutor() as executor:
            print(executor.submit(fork).result())
        """
    assert run("", work, "fork") == ["child", "0"]


@pytest.mark.parametrize("kind", ["Thread", "Process"])
def test_workers_have_the_stack_that_the_program_asked_for(alike, kind):
    definitions = """
        import resource, threading
        def recurse():
            sys.setrecursionlimit(10**7)
            class Deep:
                def __call__(self, n):
                    return n and 1 + sum(map(self, [n - 1]))
            try:
                return Deep()(40_000)
            except RecursionError:  # 3.12 and 3.13 have a fixed limit on calls through C.
                return 40_000
        """
    work = f"""
        threading.stack_size(256 << 20)
        resource.setrlimit(resource.RLIMIT_STACK, (256 << 20, resource.RLIM_INFINITY))
        with {kind}PoolExecutor(1) as executor:
            print(executor.submit(recurse).result())
        """
    assert alike(definitions, work) == ["40000"]


def test_a_reducer_that_is_registered_with_multiprocessing_is_used_both_ways(alike):
    definitions = """
        from multiprocessing.reduction import ForkingPickler
        class Counted:
            def __init__(self, trips):
                self.trips = trips
        ForkingPickler.register(Counted, lambda it: (Counted, (it.trips + 1,)))
        def echo(value):
            return value
        """
    work = """
        with ProcessPoolExecutor(1, ctx) as executor:
            print(*(it.trips for it in executor.map(echo, [Counted(0), Counted(10)])))
        """
    assert alike(definitions, work) == ["2 12"]


def test_each_fork_has_what_the_host_has_changed_in_place(alike):
    definitions = """
        class Model:
            history = []
            def __init__(self): self.weight = 0
            def __call__(self): return self.weight, self.history
        model = Model()
        def predict(): return model()
        """
    work = """
        for epoch in range(2):
            model.weight += 10
            Model.history.append(epoch)
            with ProcessPoolExecutor(1, ctx) as executor:
                print(executor.submit(predict).result())
        """
    assert alike(definitions, work, "fork") == ["(10, [0])", "(20, [0, 1])"]


def test_no_copy_replaces_what_a_fork_has_inherited(alike):
    definitions = """
        import functools, numpy
        shared = numpy.frombuffer(mp.RawArray("d", 3))
        def increase(array, place): array[place] += 1
        bound = functools.partial(increase, shared, 0)
        class Holder:
            array, connection = shared, None
            @classmethod
            def connect(cls):
                shared[:] += 10
                cls.connection = "open"
        def job(array=shared):
            bound(), increase(Holder.array, 1), increase(array, 2)
            return Holder.connection
        """
    work = """
        with ProcessPoolExecutor(1, ctx, Holder.connect) as executor:
            print(executor.submit(job).result(), shared)
        """
    assert alike(definitions, work, "fork") == ["open [11. 11. 11.]"]


def test_a_global_that_is_dropped_after_the_fork_follows_and_is_not_kept(run):
    definitions = """
        import weakref
        class Model: pass
        model, models = Model(), [Model()]
        def has_model(): return model is not None
        """
    work = """
        with ProcessPoolExecutor(1, ctx) as executor:
            executor.submit(int).result()
            model = None
            print(executor.submit(has_model).result())
        last = weakref.ref(models[0])
        del models
        print(last())
        """
    assert run(definitions, work, "fork") == ["False", "None"]


def test_an_initializer_has_the_globals_of_its_own_executors_start(run, style):
    definitions = """
        settings = {}
        def remember():
            global seen
            seen = settings["round"]
        """
    work = """
        for settings["round"] in range(3):
            with ProcessPoolExecutor(1, initializer=remember) as executor:
                print(executor.submit(lambda: seen).result())
        """
    assert run(definitions, work, style=style) == ["0", "1", "2"]


def test_what_the_script_shares_with_a_module_stays_the_workers_own(alike, tmp_path):
    (tmp_path / "store.py").write_text(
        dedent("""
            table, limits, registered = bytearray(1), {"rows": 0}, None
            def load(): table[0] = registered["db"]["is_open"] = 1
            def rows(): return limits["rows"]
            """)
    )
    definitions = """
        import store
        from store import limits as bounds, table
        store.registered = state = {"db": {"is_open": 0}}
        def job():
            bounds["rows"] = 2
            return table[0], state["db"]["is_open"], store.rows()
        """
    work = """
        bounds["columns"] = 1
        with ProcessPoolExecutor(1, ctx, store.load) as executor:
            print(executor.submit(job).result())
        """
    assert alike(definitions, work) == ["(1, 1, 2)"]


def test_writes_to_a_global_that_maps_a_file_reach_the_file(run, style, tmp_path):
    (tmp_path / "cells").write_bytes(bytes(8))
    definitions = """
        import numpy
        cells = numpy.memmap("cells", "u1", "r+", 2, (2, 3), "F")
        def mark(column): cells[1, column] = 1
        """
    work = """
        with ProcessPoolExecutor(1, max_tasks_per_child=1) as executor:
            list(executor.map(mark, range(3)))
        print(cells.tolist())
        """
    assert run(definitions, work, style=style) == ["[[0, 0, 0], [1, 1, 1]]"]


def test_a_worker_can_watch_its_parents_sentinel(alike, method):
    definitions = """
        from multiprocessing.connection import wait
        def watch(): return wait([mp.parent_process().sentinel], 0)
        """
    work = "with ProcessPoolExecutor(1, ctx) as executor: print(executor.submit(watch).result())"
    assert alike(definitions, work, method) == ["[]"]


def test_an_argument_keeps_what_it_owns_until_its_job_has_ended(alike, method):
    definitions = """
        import tempfile
        class Scratch:
            def __init__(self): self.folder = tempfile.TemporaryDirectory()
            def __getstate__(self): return {"path": self.folder.name}
            def exists(self): return os.path.exists(self.path)
        """
    work = """
        with ctx.Manager() as manager, ProcessPoolExecutor(1, ctx) as executor:
            executor.submit(time.sleep, 0.1)
            submitted = executor.submit(len, manager.list("ab")), executor.submit(Scratch().exists)
            print([it.result() for it in submitted])
        """
    assert alike(definitions, work, method) == ["[2, True]"]


@pytest.mark.parametrize("read", ["future.result()", "future.exception()", "wait([future])"])
def test_ctrl_c_while_a_result_is_unpickled_is_raised_and_loses_nothing(run, read):
    definitions = """
        import signal
        from concurrent.futures import wait
        interrupts = [signal.SIGINT]
        def arrive(value):
            while interrupts:
                signal.raise_signal(interrupts.pop())
            return value
        class Result:
            def __reduce__(self): return arrive, ("whole",)
        """
    work = f"""
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with ProcessPoolExecutor(1) as executor:
            future = executor.submit(Result)
        try:
            {read}, future.result()
            time.sleep(0)
        except KeyboardInterrupt:
            print("interrupted")
        print(future.result())
        """
    assert run(definitions, work) == ["interrupted", "whole"]


def test_globals_that_the_host_has_not_changed_still_share_their_objects(alike, method):
    definitions = """
        class Step:
            def __init__(self, number): self.run = lambda: number
        steps = [Step(number) for number in range(50)]
        known, by_name = set(steps), {"first": steps[0]}
        def look(): return steps[0] in known, by_name["first"] is steps[0]
        """
    work = "with ProcessPoolExecutor(1, ctx) as executor: print(executor.submit(look).result())"
    assert alike(definitions, work, method) == ["(True, True)"]


def test_what_an_initializer_sets_by_way_of_another_name_stays(alike, method):
    definitions = """
        def make_box():
            box = {}
            class Local: value = None
            return lambda value: box.update(value=value), lambda: box.get("value"), Local
        put, get, Local = make_box()
        class Model:
            class Settings: value = None
            def __init__(self): self.layers = {"first": [0]}
        model = Model()
        first = model.layers["first"]
        def load():
            put(1)
            first[0], Local.value, Model.Settings.value = 2, 3, 4
        def look(): return get(), model.layers, Local.value, Model.Settings.value
        """
    work = """
        with ProcessPoolExecutor(1, ctx, load) as executor:
            print(executor.submit(look).result())
        """
    assert alike(definitions, work, method) == ["(1, {'first': [2]}, 3, 4)"]


def test_a_global_that_differs_only_in_a_closure_or_a_set_follows_the_host(run):
    definitions = """
        class Tag:
            def __init__(self, text): self.text = text
        def adder(n): return lambda: n
        add, pick, tags = adder(1), [lambda: 1, lambda: 2], {Tag("a")}
        def look(): return add(), pick[0](), [it.text for it in tags]
        """
    work = """
        add, pick, tags = adder(2), pick[::-1], {Tag("b")}
        with ProcessPoolExecutor(1) as executor:
            print(executor.submit(look).result())
        """
    assert run(definitions, work) == ["(2, 2, ['b'])"]


def output_of(program, given=b""):
    command = [sys.executable, "-c", dedent(program)]
    return subprocess.check_output(command, input=given, timeout=PATIENCE)


def test_a_thread_executor_imports_nothing_that_only_processes_need():
    program = """
        import sys
        before = set(sys.modules)
        from tymeac import ThreadPoolExecutor
        with ThreadPoolExecutor(1) as executor:
            executor.submit(int).result()
        print(*set(sys.modules) - before)
        """
    imported = output_of(program).decode().split()
    assert not {"multiprocessing", "pickle", "subprocess", "tymeac._shipping"} & {*imported}


@pytest.mark.parametrize(("own", "other"), [("Thread", "Process"), ("Process", "Thread")])
def test_an_executor_s_error_unpickles_where_only_the_other_was_imported(own, other):
    dumping = f"""
        import pickle, sys
        from tymeac import {own}PoolExecutor as Executor
        sys.stdout.buffer.write(pickle.dumps(Executor.StartupError("no licence")))
        """
    loading = f"""
        import pickle, sys
        from tymeac import {other}PoolExecutor
        error = pickle.load(sys.stdin.buffer)
        print(error, *(it.__name__ for it in type(error).__bases__))
        """
    expected = f"no licence StartupError Broken{own}Pool\n"
    assert output_of(loading, output_of(dumping)).decode() == expected
