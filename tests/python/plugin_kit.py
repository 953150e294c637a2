"""Builds the plugins of tests/plugins as their header says to, each variant once."""

import functools
import subprocess
import tempfile
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[1] / "plugins"
PREFIX = SOURCES.parents[1] / "build" / "prefix"
FLAGS = ["-Wall", "-Wextra", "-Werror", f"-I{PREFIX / 'include'}"]


@functools.cache
def image(*arguments):
    """The bytes of a library. `arguments` are source files and options."""
    compiler = "c++" if any(it.endswith(".cpp") for it in arguments) else "cc"
    with tempfile.TemporaryDirectory() as folder:
        library = Path(folder, "library.so")
        command = [compiler, "-shared", "-fPIC", *FLAGS, *arguments, "-o", library]
        subprocess.run(command, cwd=SOURCES, check=True)
        return library.read_bytes()


def build(library, *arguments):
    """Writes over the file in place, as `cp` does, which is what upsets a mapped library."""
    library.write_bytes(image(*arguments))
    return library


def build_version(library, version, *options):
    return build(library, "versioned.c", "-g", f"-DVERSION={version}", *options)


def spoil(library, how):
    """Leaves something at the path that cannot be loaded, and returns words of the error."""
    whole = image("versioned.c", "-g", "-DVERSION=2")
    match how:
        case "missing":
            library.unlink(missing_ok=True)
            return "No such file"
        case "empty":
            library.write_bytes(b"")
            return "not a 64-bit shared library"
        case "text":
            library.write_text("int serve;\n" * 100)
            return "not a 64-bit shared library"
        case "truncated":
            library.write_bytes(whole[:5000])
            return "cut short"
        case "no handler":
            build_version(library, 2, "-DNO_HANDLER")
            return 'exports no "serve"'
        case "unresolved":
            build_version(library, 2, "-DUNRESOLVED")
            return "vanished"
    raise ValueError(how)


UNLOADABLE = ["missing", "empty", "text", "truncated", "no handler", "unresolved"]
