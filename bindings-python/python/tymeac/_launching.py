"""How a host starts the templates of its process queues, and what a plugin is built with."""

import contextlib
import os
import sys

from . import _native


def python_template() -> list[str]:
    import subprocess

    from ._shipping.origins import search_path

    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    path = search_path()
    # It binds no name in `__main__`, which becomes the namespace of the host's script.
    program = (
        f"__import__('sys').path[:] = {path!a}; __import__('tymeac._template')._template.main()"
    )
    return [sys.executable, *flags, "-c", program]


def plugin_template() -> list[str]:
    """The interpreter is only a way into the native module, so it imports nothing else."""
    program = (
        f"import sys; sys.path[:] = [{os.path.dirname(_native.__file__)!a}]; "
        "import _native; _native.run_plugin_template(sys.argv[1:])"
    )
    return [sys.executable, "-S", "-c", program]


def include_dir() -> str:
    """The folder that has `tymeac_plugin.h`, for a compiler's `-I`."""
    return os.path.join(os.path.dirname(__file__), "include")


def discard_stale_bytecode() -> None:
    """Python trusts a cached module whose source has the same size and the same whole second."""
    from importlib.util import cache_from_source
    from pathlib import Path

    from ._shipping.origins import is_library

    folders = set()
    for module in list(sys.modules.values()):
        with contextlib.suppress(AttributeError, KeyError, OSError, TypeError):
            names = object.__getattribute__(module, "__dict__")  # A lazy module stays unloaded.
            if not is_library(names):
                folders.add(os.path.dirname(names["__file__"]))
    # Their neighbours too, which only a worker may have imported.
    for source in (it for folder in folders for it in Path(folder).glob("*.py")):
        with contextlib.suppress(OSError):
            cached = cache_from_source(str(source))
            if source.stat().st_mtime_ns >= os.stat(cached).st_mtime_ns:
                os.unlink(cached)
