"""A scan is stored in three formats, and trouble with one must not cost the other two.
Each format is a queue with its own processes, and one function sends the scan to all of them. The
caller reads how each part ended; a part that comes `after` a failed one is skipped.
"""

import bz2
import lzma
import os
import zlib

import tymeac

scheduler = tymeac.Scheduler()


@scheduler.queue(isolation="process", run_timeout="30s")
def web(scan: bytes) -> bytes:
    return zlib.compress(scan)


@scheduler.queue(isolation="process", run_timeout="30s")
def archive(scan: bytes) -> bytes:
    return lzma.compress(scan, preset=1)


@scheduler.queue(isolation="process", run_timeout="30s")
def press(scan: bytes) -> bytes:
    if scan.startswith(b"\0"):
        os.abort()  # as a vendor's encoder might
    return bz2.compress(scan)


@scheduler.queue(isolation="thread")
def proof(parts: dict[str, tymeac.Request[bytes]], scan: bytes) -> None:
    if bz2.decompress(parts["press"].result()) != scan:
        raise ValueError("the copy for the press differs from the scan")


store = scheduler.add_function(
    "store", ["web", "archive", "press", "proof"], after={"proof": ["press"]}
)

if __name__ == "__main__":
    with scheduler:
        for name, scan in [("cover", b"pixels" * 1000), ("blank", bytes(6000))]:
            try:
                print(f"{name}: done by", ", ".join(store(scan)))
            except tymeac.PartsError as error:
                for queue, part in error.parts.items():
                    print(f"{name}, {queue}:", part.exception() or "done")
