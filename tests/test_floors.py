"""The source's modules depend on each other in one direction only."""

import ast
import re
from collections import defaultdict
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PACKAGE = ROOT / "bindings-python/python/tymeac"


def rust_uses(crate):
    """For each top-level module, the others that its code names."""
    source, uses = ROOT / crate / "src", defaultdict(set)
    for file in source.rglob("*.rs"):
        path = file.relative_to(source).with_suffix("").parts
        # The fuzzer's driver sets up a whole scheduler.
        if path in [("lib",), ("main",)] or "fuzzing" in path:
            continue
        code = re.sub(r"//.*", "", file.read_text())
        up_to_root = "super::" * len([part for part in path if part != "mod"])
        for name, group in re.findall(rf"\b(?:crate::|{up_to_root})(?:(\w+)|\{{(.*?)\}};)", code):
            uses[path[0]] |= {name} if name else set(re.findall(r"(?:^|, )(\w+)", group))
    return {module: used - {module} for module, used in uses.items()}


def imports_in(node):
    """Even those inside functions, but not those that only a type checker sees."""
    if isinstance(node, ast.ImportFrom) and node.level:
        yield node
    is_for_types = isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"
    for child in node.orelse if is_for_types else ast.iter_child_nodes(node):
        yield from imports_in(child)


def python_uses(folder):
    """For each module or package in a folder, the others there that it imports."""
    uses = defaultdict(set)
    for file in folder.rglob("*.py"):
        path = file.relative_to(folder).with_suffix("").parts
        for it in imports_in(ast.parse(file.read_text())):
            if it.level == len(path):
                names = [it.module.split(".")[0]] if it.module else [n.name for n in it.names]
                uses[path[0]].update(names)
    return uses


def upward(uses, floors):
    """`floors` are from the top."""
    return [
        f"{module} uses {other}"
        for module, used in uses.items()
        for other in used
        if other not in floors[floors.index(module) + 1 :]
    ]


def test_each_floor_of_the_core_uses_only_those_below_it():
    page = (ROOT / "docs/architecture.md").read_text()
    table = page.partition("| floor | job |")[2].partition("\n\n")[0]
    floors = re.findall(r"^\| `(\w+)", table, re.MULTILINE)
    declared = re.findall(r"mod (\w+);", (ROOT / "core/src/lib.rs").read_text())
    assert declared == [*floors, "script"]  # The last is for tests.
    assert upward(rust_uses("core"), declared) == []


def test_each_file_of_shipping_uses_only_those_below_it():
    folder = PACKAGE / "_shipping"
    summary = ast.get_docstring(ast.parse((folder / "__init__.py").read_text()))
    rows = re.findall(r"^    (\w+(?:, \w+)*)  ", summary, re.MULTILINE)
    assert upward(python_uses(folder), ["__init__", *", ".join(rows).split(", ")]) == []


@pytest.mark.parametrize("crate", ["bindings-python", "cli", "nats"])
def test_a_crates_modules_have_no_cycle(crate):
    assert list(TopologicalSorter(rust_uses(crate)).static_order())


@pytest.mark.parametrize("folder", [PACKAGE, PACKAGE / "_executors"], ids=lambda it: it.name)
def test_pythons_modules_have_no_cycle(folder):
    assert list(TopologicalSorter(python_uses(folder)).static_order())
