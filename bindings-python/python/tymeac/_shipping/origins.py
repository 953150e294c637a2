"""Says what a fresh interpreter can import, and finds things there by name."""

import os
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache, partial
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from . import seeds

MAIN_NAMES = ("__main__", "__mp_main__")
_MAX_WRAPPERS = 32  # `__wrapped__` may loop, or be made up by a `__getattr__`
_found: set[tuple[str, str]] = set()
_first_directory = ""
with suppress(OSError):  # it may have been removed
    _first_directory = os.getcwd()


def is_standard(name: str) -> bool:
    """Whether the module called `name` is part of the standard library."""
    return name.partition(".")[0] in sys.stdlib_module_names


def is_library(names: Mapping[str, Any]) -> bool:
    """Whether the module with these globals is standard or installed, not the program's own."""
    file = str(names.get("__file__"))
    installed = "/site-packages/" in file or "/dist-packages/" in file
    name = str(names.get("__name__"))
    return name not in MAIN_NAMES and (installed or is_standard(name))


def own_modules() -> Iterator[tuple[str, dict[str, Any]]]:
    """The name and globals of each module that is the program's own."""
    for name, module in sys.modules.copy().items():
        if type(module) is ModuleType and not is_library(vars(module)):
            yield name, vars(module)


def is_importable(name: str) -> bool:
    """Whether importing `name` afresh, on this `sys.path`, would give the module loaded here."""
    module = sys.modules.get(name)
    if module is None or name in MAIN_NAMES:
        return False
    return is_standard(name) or _is_found(name, getattr(module, "__file__", None))


def search_path() -> list[str]:
    """`sys.path` for a worker. Its working directory may not be what "" stood for at an import."""
    path = [entry for entry in sys.path if isinstance(entry, str)]
    return [*path, _first_directory] if "" in path else path


def forget_searches() -> None:
    """Look again next time, since `sys.path` may have changed."""
    _is_found.cache_clear()


@lru_cache(maxsize=4096)
def _is_found(name: str, file: str | None) -> bool:
    parent = name.rpartition(".")[0]
    if parent and not is_importable(parent):
        return False
    spec = _search(name)
    if spec is None and (name, file) in _found and not os.path.exists(file or ""):
        # A deployment has taken it away. Its old code must not travel by value instead.
        return True
    if spec is None:
        # Extension modules and lazy packages make submodules that have no source of their own.
        return bool(parent) and not (file or "").endswith(".py")
    if file is None:
        return not spec.has_location or bool(getattr(sys.modules[name], "__spec__", None))
    if os.path.realpath(spec.origin or "") != os.path.realpath(file):
        return False
    _found.add((name, file))
    return True


def _search(name: str) -> ModuleSpec | None:
    """Ask the finders themselves: `importlib.util.find_spec` would answer from `sys.modules`."""
    path = None
    if parent := name.rpartition(".")[0]:
        path = getattr(sys.modules[parent], "__path__", [])
        if not getattr(sys.modules[parent], "__file__", None):
            # It may be a stand-in for a package, such as pytest makes.
            path = getattr(_search(parent), "submodule_search_locations", None) or []
    for finder in sys.meta_path:
        with suppress(Exception):
            if spec := finder.find_spec(name, path):
                return spec
    return None


def layers(value: Any) -> Iterator[Any]:
    """Yield `value`, then what it wraps, and so on inwards."""
    for _ in range(_MAX_WRAPPERS):
        if value is None:
            return
        yield value
        value = getattr(value, "__wrapped__", None)


def layers_at(lookup: Callable[[str], Any], qualname: str) -> list[Any]:
    """The layers of what has this qualified name; `lookup` resolves its first word."""
    first, *rest = qualname.split(".")
    try:
        value = lookup(first)
        for word in rest:
            value = getattr(value, word)
        return list(layers(value))
    except Exception:  # any `__getattr__` may be on the way
        return []


def depth_at(lookup: Callable[[str], Any], value: Any) -> int | None:
    """How many wrappers lie between `value` and its own name, if that leads to it at all."""
    found = layers_at(lookup, value.__qualname__)
    return next((depth for depth, layer in enumerate(found) if layer is value), None)


def import_by_name(module: str, qualname: str, depth: int) -> Any:
    """Import what lies `depth` wrappers beneath a name."""
    found = layers_at(partial(getattr, import_module(module)), qualname)
    if depth >= len(found):
        raise ImportError(f"cannot import {qualname!r} from {module!r}", name=module)
    return found[depth]


def guarded_script(names: Mapping[str, Any]) -> str | None:
    """The path of the main script with these globals, if a guard makes it safe to import."""
    if names.get("__name__") not in MAIN_NAMES:
        return None
    import ast

    def is_guard(test: ast.expr) -> bool:
        if isinstance(test, ast.BoolOp) and isinstance(test.op, ast.And):
            return any(map(is_guard, test.values))
        return ast.unparse(test) in ("__name__ == '__main__'", "'__main__' == __name__")

    # Python removes `__file__` once the script's last line has run.
    path = names.get("__file__") or getattr(names.get("__loader__"), "path", None)
    if not isinstance(path, str) or not os.path.isfile(path):
        return None
    try:
        with open(path, "rb") as source:
            body = ast.parse(source.read(), path).body
    except (OSError, SyntaxError, ValueError):
        return None
    guarded = any(isinstance(node, ast.If) and is_guard(node.test) for node in body)
    return os.path.abspath(path) if guarded else None


def import_script(path: str, package: str | None) -> ModuleType:
    """Run the host's main script under the name that the standard spawn method gives it."""
    module = ModuleType("__mp_main__")
    module.__file__, module.__package__ = path, package
    sys.modules["__main__"] = sys.modules["__mp_main__"] = module
    with open(path, "rb") as source:
        code = compile(source.read(), path, "exec", dont_inherit=True)
    with seeds.preserved():
        if package:
            import_module(package)
        exec(code, vars(module))
    return module
