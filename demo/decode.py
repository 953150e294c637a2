"""Decodes every JPEG file under a folder, in worker processes.

A file that makes libjpeg exit or hang costs one worker, which Tymeac replaces, and the other files
go on.
"""

import ctypes
import os
import re
import sys
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path

import tymeac

LIBRARY = Path(__file__).resolve().parents[1] / "build/demo/libpicture.so"
# Requests in flight: enough to keep the workers busy, however many files there are.
WINDOW = 64


class Picture(ctypes.Structure):
    """The `struct picture` of picture.h."""

    _fields_ = [(name, ctypes.c_uint) for name in ("width", "height", "mean_colour")]


class BadFileError(Exception):
    """The file cannot be read, or libjpeg warned that it is damaged."""


def load_library() -> ctypes.CDLL:
    """Runs once in each worker process, before its first job."""
    library = ctypes.CDLL(str(LIBRARY))
    library.picture_decode.restype = ctypes.c_char_p
    return library


def decode(path: str) -> tuple[int, int, int]:
    """The handler, which runs in a worker process."""
    library = tymeac.job().state
    picture = Picture()
    if problem := library.picture_decode(os.fsencode(path), ctypes.byref(picture)):
        raise BadFileError(problem.decode())
    return picture.width, picture.height, picture.mean_colour


def report(path: str, request: tymeac.Request[tuple[int, int, int]]) -> bool:
    """Waits for a file's outcome and prints it. Returns whether the file was decoded."""
    try:
        width, height, colour = request.result()
    except (BadFileError, tymeac.Error) as error:
        summary = str(error).partition("\n")[0]
        print(f"FAIL  {printable(path)}: {type(error).__name__}: {summary}", flush=True)
        return False
    print(f"ok    {printable(path)}: {width}x{height}, mean colour #{colour:06x}", flush=True)
    return True


def printable(name: str) -> str:
    """The name with "?" for each control character and stray byte."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\udc80-\udcff]", "?", name)


def find_jpegs(folder: str) -> Iterator[str]:
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: os.fsencode(entry.name))
    except OSError as error:
        print(f"decode.py: skipping {printable(folder)}: {error.strerror}", file=sys.stderr)
        return
    for entry in entries:
        if entry.is_dir(follow_symlinks=False):
            yield from find_jpegs(entry.path)
        elif entry.name.lower().endswith((".jpg", ".jpeg")):
            yield entry.path.removeprefix("./")


def main(folder: str, run_timeout: str = "10s") -> None:
    try:
        os.chdir(folder)
    except OSError as error:
        sys.exit(f"decode.py: cannot open the folder {printable(folder)}: {error.strerror}")

    start = time.monotonic()
    scheduler = tymeac.Scheduler()
    function = scheduler.add_queue(
        "decode", decode, isolation="process", open=load_library, run_timeout=run_timeout
    )

    window: deque[tuple[str, tymeac.Request[tuple[int, int, int]]]] = deque()
    files = decoded = 0
    with scheduler:
        for path in find_jpegs("."):
            files += 1
            window.append((path, function.submit(path)))
            if len(window) == WINDOW:
                decoded += report(*window.popleft())
        while window:
            decoded += report(*window.popleft())
    seconds = time.monotonic() - start

    if files == 0:
        sys.exit(f"decode.py: no .jpg or .jpeg files under {printable(folder)}")
    rate = files / seconds
    print(f"{decoded} decoded and {files - decoded} failed in {seconds:.2f} s: {rate:.0f} files/s")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit("usage: decode.py FOLDER [RUN_TIMEOUT]")
    main(*sys.argv[1:])
