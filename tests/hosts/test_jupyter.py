"""A real kernel, driven as a notebook drives it."""

import os
import re
import signal
from textwrap import dedent

import kit
import pytest
from hosting import Site
from jupyter_client import BlockingKernelClient
from jupyter_client.connect import write_connection_file


class Notebook:
    def __init__(self, site):
        self.site, file = site, str(site.folder / "kernel.json")
        write_connection_file(file, transport="ipc", ip=str(site.folder / "socket"), key=b"key")
        self.kernel = site.start("python", "-m", "ipykernel_launcher", "-f", file)
        self.client = BlockingKernelClient(connection_file=file)
        self.client.load_connection_file()
        self.client.start_channels(hb=False)
        site.callback(self.client.stop_channels)
        self.client.wait_for_ready(kit.PATIENCE)
        self.run("""
            import asyncio, logging, os, sys
            import kit, tymeac
            gate = kit.Gate("gate")
            executor = tymeac.ProcessPoolExecutor(2)
            """)

    def begin(self, cell):
        return self.client.execute(dedent(cell), stop_on_error=False)

    def messages(self, id):
        """Those that belong under a cell."""
        while True:
            message = self.client.get_iopub_msg(timeout=kit.PATIENCE)
            if message["parent_header"].get("msg_id") == id:
                yield message["content"]

    def finish(self, id):
        """The cell's value, or its traceback."""
        shown = ""
        for content in self.messages(id):
            shown += content.get("data", {}).get("text/plain", "")
            shown += re.sub(r"\x1b\[[\d;]*m", "", "\n".join(content.get("traceback", [])))
            if content.get("execution_state") == "idle":
                return shown

    def run(self, cell):
        return self.finish(self.begin(cell))

    def first_line(self, cell):
        """The stream and text of the first line that it prints, which may come after its end."""
        text = ""
        for content in self.messages(self.begin(cell)):
            assert "traceback" not in content
            if (text := text + content.get("text", "")).endswith("\n"):
                return content["name"], text

    def interrupt(self, cell):
        """Presses the stop button once a job of the cell is held."""
        count = len(self.site.gate.notes())
        id = self.begin(cell)
        self.site.gate.await_notes(count + 1)
        os.killpg(self.kernel.pid, signal.SIGINT)
        return self.finish(id)


@pytest.fixture(scope="module")
def notebook(tmp_path_factory):
    """Shared, since a kernel is slow to start."""
    with Site(tmp_path_factory.mktemp("site")) as site:
        yield Notebook(site)


def test_a_function_and_what_it_uses_may_be_redefined_in_later_cells(notebook):
    notebook.run("factor = 2\ndef helper(n): return factor * n\ndef work(n): return helper(n)")
    ask = "set(executor.map(work, [10] * 20))"
    assert notebook.run(ask) == "{20}"
    notebook.run("def work(n): return helper(n) + 1")
    assert notebook.run(ask) == "{21}"
    notebook.run("def helper(n): return -factor * n")
    assert notebook.run(ask) == "{-19}"
    notebook.run("factor = 3")
    assert notebook.run(ask) == "{-29}"


def test_a_class_comes_back_as_itself_even_when_redefined(notebook):
    define = """
        from dataclasses import dataclass
        @dataclass
        class Point:
            x: int
            def moved(self): return Point(self.x + {})
        """
    for step in (1, 2):
        notebook.run(define.format(step))
        assert notebook.run(f"executor.submit(Point(0).moved).result() == Point({step})") == "True"


def test_an_initializer_sets_a_global_of_the_notebook(notebook):
    cell = """
        model = None
        def load(name):
            global model
            model = name
        with tymeac.ProcessPoolExecutor(1, initializer=load, initargs=["large"]) as loaded:
            seen = loaded.submit(lambda: model).result()
        seen, model
        """
    assert notebook.run(cell) == "('large', None)"


def test_a_cell_may_await(notebook):
    cell = """
        loop = asyncio.get_running_loop()
        with tymeac.ThreadPoolExecutor() as threads:
            both = await asyncio.gather(executor.submit(abs, -1), threads.submit(abs, -2))
        both, await loop.run_in_executor(executor, abs, -3)
        """
    assert notebook.run(cell) == "([1, 2], 3)"


def test_a_cell_that_makes_a_scheduler_may_be_edited_and_run_again(notebook):
    cell = """
        scheduler = tymeac.Scheduler("notebook")
        @scheduler.queue(isolation="process")
        def edition(): return {}, os.getpid()
        number, pid = await edition.submit()
        number
        """
    assert notebook.run(cell.format(1)) == "1"
    first = int(notebook.run("pid"))
    assert notebook.run(cell.format(2)) == "2"
    notebook.run("import gc; gc.collect()")
    kit.until(lambda: not kit.is_alive(first))


@pytest.mark.parametrize("stream", ["stdout", "stderr"])
@pytest.mark.parametrize("kind", ["ThreadPoolExecutor", "ProcessPoolExecutor"])
def test_what_a_worker_prints_appears_under_the_cell_that_is_running(notebook, kind, stream):
    notebook.run(f"printer = tymeac.{kind}(1)\nprinter.submit(int).result()")
    cell = f"printer.submit(lambda: print('hello', file=sys.{stream})).result()"
    assert notebook.first_line(cell) == (stream, "hello\n")
    notebook.run("printer.shutdown()")


def test_a_forked_worker_prints_through_the_kernels_own_stream(notebook):
    cell = """
        import multiprocessing
        with tymeac.ProcessPoolExecutor(1, multiprocessing.get_context("fork")) as forked:
            forked.submit(print, "hello")
        """
    assert notebook.first_line(cell) == ("stdout", "hello\n")


def test_a_workers_warning_in_the_log_appears_under_the_cell(notebook):
    cell = "executor.submit(logging.getLogger('app').warning, 'careful').result()"
    assert notebook.first_line(cell) == ("stderr", "careful\n")


def test_a_workers_traceback_shows_the_line_of_the_cell(notebook):
    notebook.run("def share(people):\n    return 100 / people")
    shown = notebook.run("executor.submit(share, 0).result()")
    assert "return 100 / people" in shown
    assert shown.endswith("ZeroDivisionError: division by zero")


def test_a_crash_fails_the_cell_and_spares_the_kernel(notebook):
    notebook.run("def fragile(): kit.crash('segfault')")
    shown = notebook.run("executor.submit(fragile).result()")
    assert re.search("WorkerCrashError: .* SIGSEGV.* in fragile", shown, re.S)
    assert notebook.run("executor.submit(abs, -1).result()") == "1"


def test_an_interrupt_ends_the_wait_and_spares_the_job(notebook):
    shown = notebook.interrupt("future = executor.submit(gate.hold)\nfuture.result()")
    assert "KeyboardInterrupt" in shown
    assert notebook.run("future.running(), executor.submit(abs, -1).result()") == "(True, 1)"
    assert notebook.run("future.cancel(force=True)") == "True"


def test_an_interrupt_in_a_with_block_ends_its_workers(notebook):
    cell = """
        with tymeac.ProcessPoolExecutor(1) as doomed:
            pid = doomed.submit(os.getpid).result()
            doomed.submit(gate.hold).result()
        """
    assert "KeyboardInterrupt" in notebook.interrupt(cell)
    assert not kit.is_alive(int(notebook.run("pid")))


def test_a_kernel_that_is_shut_down_closes_its_workers(site):
    notebook = Notebook(site)
    notebook.run("executor.submit(lambda: __import__('atexit').register(gate.note, 'closed'));")
    notebook.client.shutdown()
    assert notebook.kernel.wait(kit.PATIENCE) == 0
    assert site.gate.notes() == ["closed"]
