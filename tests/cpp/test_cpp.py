"""Runs the C++ cases in this folder against build/prefix, in the harness of the C cases."""

import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import tymeac

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parent / "c"))

from test_c import PREFIX, SANITIZERS, WARNINGS, find_cases, pkg_config, run  # noqa: E402

SOURCES = sorted(HERE.glob("*.cpp"))
HARNESS = sorted((HERE.parent / "c").glob("harness*.c"))
INCLUDE = PREFIX / "include"
STRICT = ["-pedantic", *WARNINGS, "-Wshadow", "-Wconversion", "-Wold-style-cast"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    """A folder with the program that holds every case, and the plugins that it loads."""
    folder = tmp_path_factory.mktemp("cpp")
    flags = ["-g1", "-pthread", *WARNINGS, *SANITIZERS, f"-I{INCLUDE}"]
    # With no sanitizer, whose library the executable of a plugin's template does not have.
    plugin = ["c++", "-std=c++17", *STRICT, f"-I{INCLUDE}", "-shared", "-fPIC", "-Wl,-z,defs"]
    commands = [
        *(["c++", "-std=c++17", *flags, "-c", source] for source in SOURCES),
        *(["cc", "-std=c11", *flags, "-c", source] for source in HARNESS),
        [*plugin, HERE / "plugin" / "first.cpp", "-o", "first.so"],
        [*plugin, "-fvisibility=hidden", HERE / "plugin" / "second.cpp", "-o", "second.so"],
    ]
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        list(pool.map(lambda command: run(*command, cwd=folder), commands))
    # -rdynamic offers the program's copies of the header's inline functions to the plugins.
    objects = sorted(folder.glob("*.o"))
    run("c++", *flags, "-rdynamic", *objects, *pkg_config("--libs"), "-o", folder / "cases")
    return folder


@pytest.mark.parametrize(("name", "isolation"), find_cases(SOURCES))
def test_case(built, name, isolation):
    run(built / "cases", name, isolation, cwd=built)


@pytest.mark.parametrize("isolation", ["thread", "process"])
def test_python_loads_a_cpp_plugin_and_hears_its_exception(built, isolation):
    with tymeac.Scheduler() as scheduler:
        twice = scheduler.add_plugin_queue("t", built / "first.so", "twice", isolation=isolation)
        assert twice(b"21") == b"42"
        with pytest.raises(tymeac.HandlerError, match="stoi"):
            twice(b"many")


@pytest.mark.parametrize("standard", ["c++17", "c++20"])
@pytest.mark.parametrize("before", [[], ["-include", "tymeac_plugin.h"]], ids=["host", "plugin"])
def test_the_header_compiles_alone(standard, before):
    flags = [f"-std={standard}", *STRICT, f"-I{INCLUDE}", "-fsyntax-only"]
    run("c++", *flags, *before, "-x", "c++", INCLUDE / "tymeac.hpp")


def test_the_header_wraps_every_function_of_the_c_header():
    declared = set(re.findall(r"\b(tymeac_\w+)\(", run("cc", "-E", INCLUDE / "tymeac.h")))
    used = set(re.findall(r"\b(tymeac_\w+)\(", (INCLUDE / "tymeac.hpp").read_text()))
    assert declared - used == {"tymeac_status_name"}  # It needs no wrapping.


def test_a_handler_of_the_wrong_shape_is_told_the_right_one():
    source = """
        #include <tymeac.hpp>
        void declare(tymeac::Scheduler &scheduler) {
            scheduler.add_queue("a", TYMEAC_THREAD, [](tymeac::Job &) { return 0; });
            scheduler.add_queue("b", TYMEAC_THREAD, [](double) {});
        }
    """
    command = ["c++", "-std=c++17", f"-I{INCLUDE}", "-fsyntax-only", "-x", "c++", "-"]
    errors = subprocess.run(command, input=source, capture_output=True, text=True).stderr
    assert re.search("static.assert.*a handler returns a string or nothing", errors)
    assert re.search("static.assert.*a handler takes a tymeac::Job &", errors)
