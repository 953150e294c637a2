"""The installed package tells a type checker the truth."""

import importlib.resources
import subprocess
import sys

# Under --strict a needless `type: ignore` is an error, so each one asserts a rejection.
PROGRAM = """\
from collections.abc import Iterator
from concurrent import futures
from concurrent.futures import Future, as_completed
from datetime import timedelta
from typing_extensions import assert_type
import tymeac

scheduler = tymeac.Scheduler("imaging")

@scheduler.queue(isolation="process", max_workers=4, run_timeout=timedelta(seconds=2))
def thumbnail(jpeg: bytes, size: int = 128) -> bytes:
    return jpeg[:size]

@scheduler.queue(isolation="thread")
async def download(url: str) -> bytes:
    return url.encode()

async def measure(url: str) -> int:
    return len(url)

async def main() -> None:
    assert_type(download("url"), bytes)
    assert_type(download.submit("url"), tymeac.Request[bytes])
    assert_type(await download.options(priority=1).submit("url"), bytes)
    assert_type(scheduler.add_queue("measure", measure, isolation="process")("url"), int)
    assert_type(scheduler.stalled(), list[tymeac.StalledRequest])
    assert_type(scheduler.storage.compare_and_set("key", 1, 2), bool)
    request = thumbnail.options(priority=1, timeout="3s").submit(b"", size=64)
    assert_type(request, tymeac.Request[bytes])
    assert_type(await request, bytes)
    assert_type(request.result(), bytes)
    assert_type(thumbnail(b""), bytes)
    assert_type(thumbnail.call(b""), bytes)
    assert_type(thumbnail.handler(b""), bytes)
    assert_type(thumbnail.map([b""]), Iterator[bytes])
    assert_type(next(as_completed([request])), Future[bytes])
    assert_type(scheduler.add_queue("ord", ord, isolation="thread")("a"), int)
    async with scheduler as entered:
        assert_type(entered, tymeac.Scheduler)

async def execute() -> None:
    with tymeac.ProcessPoolExecutor(4, run_timeout=2) as executor:
        standard: futures.ProcessPoolExecutor = executor
        assert_type(executor.submit(len, "text"), tymeac.Request[int])
        assert_type(await executor.options(priority=1).submit(len, "text"), int)
        assert_type(executor.map(len, ["text"], buffersize=2), Iterator[int])
        assert_type(executor.scheduler, tymeac.Scheduler)
    assert_type(tymeac.ThreadPoolExecutor().submit(ord, "a").result(), int)

tymeac.ThreadPoolExecutor().submit(ord, 1)  # type: ignore[arg-type]
tymeac.ProcessPoolExecutors  # type: ignore[attr-defined]
download(b"url")  # type: ignore[arg-type]
thumbnail("text")  # type: ignore[arg-type]
thumbnail.submit(b"", size="large")  # type: ignore[arg-type]
thumbnail.post()  # type: ignore[call-arg]
thumbnail.options(priorty=1)  # type: ignore[call-arg]
scheduler.queue(isolation="fibre")  # type: ignore[arg-type]
"""


def check(directory, *arguments):
    command = [sys.executable, "-m", *arguments]
    done = subprocess.run(command, cwd=directory, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_package_is_marked_as_typed():
    assert (importlib.resources.files("tymeac") / "py.typed").is_file()


def test_the_stubs_match_the_native_module(tmp_path):
    check(tmp_path, "mypy.stubtest", "tymeac._native")


def test_types_flow_from_a_handler_to_its_callers(tmp_path):
    (tmp_path / "program.py").write_text(PROGRAM)
    check(tmp_path, "mypy", "--strict", "program.py")
