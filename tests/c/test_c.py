"""Runs the C cases in this folder against build/prefix, and checks the files installed there."""

import os
import re
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

HERE = Path(__file__).resolve().parent
PREFIX = HERE.parents[1] / "build" / "prefix"
HEADER = PREFIX / "include" / "tymeac.h"
LIBRARY = PREFIX / "lib" / "libtymeac.so"
SOURCES = sorted(HERE.glob("*.c"))
# For cases that the sanitizers would disturb: real faults, limits, filters and measures of memory.
UNSANITIZED = sorted(HERE.glob("unsanitized/*.c"))
HARDSHIP = sorted(HERE.parent.glob("hardship/*.c"))
CONSUMER = HERE / "consumer"
CONSUMER_OUTPUT = "WORKER_CRASH\nOK\n"

WARNINGS = ["-Wall", "-Wextra", "-Werror"]
SANITIZERS = ["-fsanitize=address,undefined", "-fno-sanitize-recover=all"]
ISOLATIONS = {"": ["thread", "process"], "THREAD_": ["thread"], "PROCESS_": ["process"]}
ENVIRONMENT = {
    **os.environ,
    "PKG_CONFIG_PATH": str(PREFIX / "lib" / "pkgconfig"),
    "ASAN_OPTIONS": "detect_leaks=1",
    "UBSAN_OPTIONS": "print_stacktrace=1",
}


def run(*command, cwd=None):
    """Returns what the command printed, or fails the test with it."""
    words = [str(word) for word in command]
    result = subprocess.run(
        words,
        cwd=cwd,
        env=ENVIRONMENT,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
        timeout=90,
    )
    # A report from a worker process does not change the host's exit status.
    if result.returncode != 0 or re.search(r"Sanitizer|runtime error|panicked", result.stderr):
        output = result.stdout + result.stderr
        pytest.fail(f"{shlex.join(words)}\nstatus {result.returncode}\n{output}", pytrace=False)
    return result.stdout


def pkg_config(*options):
    return shlex.split(run("pkg-config", *options, "tymeac"))


def find_cases(sources):
    return [
        pytest.param(name, isolation, id=f"{source.stem}-{name}-{isolation}")
        for source in sources
        for kind, name in re.findall(r"^(\w*)CASE\(\s*(\w+)\)", source.read_text("utf-8"), re.M)
        for isolation in ISOLATIONS[kind]
    ]


def build_cases(folder, sources, options):
    flags = ["-std=c11", "-g", "-pthread", *WARNINGS, *options, *pkg_config("--cflags")]

    def compile_source(source):
        run("cc", *flags, "-c", source, cwd=folder)
        return f"{source.stem}.o"

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        objects = list(pool.map(compile_source, sources))
    run("cc", *flags, *objects, *pkg_config("--libs"), "-o", "cases", cwd=folder)
    return folder / "cases"


@pytest.fixture(scope="session")
def cases(tmp_path_factory):
    """The program that holds every case of this folder."""
    return build_cases(tmp_path_factory.mktemp("c"), SOURCES, SANITIZERS)


@pytest.fixture(scope="session")
def unsanitized_cases(tmp_path_factory):
    sources = [*HERE.glob("harness*.c"), *HARDSHIP, *UNSANITIZED]
    return build_cases(tmp_path_factory.mktemp("c"), sources, [])


@pytest.mark.parametrize(("name", "isolation"), find_cases(SOURCES))
def test_case(cases, name, isolation):
    run(cases, name, isolation)


@pytest.mark.parametrize(("name", "isolation"), find_cases(UNSANITIZED))
def test_unsanitized_case(unsanitized_cases, name, isolation):
    run(unsanitized_cases, name, isolation)


@pytest.mark.parametrize("isolation", ISOLATIONS[""])
def test_dlclose_is_harmless(tmp_path, isolation):
    program = tmp_path / "loader"
    flags = ["-std=c11", "-pthread", *WARNINGS, *pkg_config("--cflags")]
    run("cc", *flags, HERE / "loader" / "main.c", "-ldl", "-o", program)
    run(program, LIBRARY, isolation)


@pytest.mark.parametrize(("language", "standard"), [("c", "c99"), ("c", "c11"), ("c++", "c++17")])
def test_the_header_compiles_alone(language, standard):
    run("cc", "-x", language, f"-std={standard}", "-pedantic", *WARNINGS, "-fsyntax-only", HEADER)


def test_the_soname_has_the_abi_version():
    assert re.search(r"SONAME\s+libtymeac\.so\.1$", run("objdump", "-p", LIBRARY), re.M)


def test_the_library_exports_what_the_header_declares_and_nothing_else():
    symbols = run("nm", "--dynamic", "--defined-only", LIBRARY)
    exported = {line.split()[-1] for line in symbols.splitlines()}
    declared = set(re.findall(r"\b(tymeac_\w+)\(", run("cc", "-E", HEADER)))
    assert exported == declared


def test_a_cpp_program_links_with_pkg_config(tmp_path):
    program = tmp_path / "consumer"
    flags = ["-std=c++17", "-pedantic", *WARNINGS, *pkg_config("--cflags", "--libs")]
    run("c++", "-x", "c++", CONSUMER / "main.c", *flags, "-o", program)
    assert run(program, cwd=tmp_path) == CONSUMER_OUTPUT


def test_a_program_links_the_static_library(tmp_path):
    program = tmp_path / "consumer"
    flags = pkg_config("--static", "--cflags", "--libs")
    flags[flags.index("-ltymeac")] = "-l:libtymeac.a"
    run("cc", CONSUMER / "main.c", *flags, "-o", program)
    assert not re.search(r"NEEDED\s+libtymeac", run("objdump", "-p", program))
    assert run(program, cwd=tmp_path) == CONSUMER_OUTPUT


def test_a_cmake_project_finds_the_package(tmp_path):
    run("cmake", "-S", CONSUMER, "-B", tmp_path, f"-DCMAKE_PREFIX_PATH={PREFIX}")
    run("cmake", "--build", tmp_path)
    assert run(tmp_path / "consumer", cwd=tmp_path) == CONSUMER_OUTPUT


def test_the_library_has_no_web_server_database_or_async_runtime():
    unwanted = {"axum", "hyper", "tokio", "sqlite", "clap"}
    in_library, in_command = (
        {it for it in unwanted if it in run("nm", file)}
        for file in (LIBRARY, PREFIX / "bin/tymeac")
    )
    assert (in_library, in_command) == (set(), unwanted)
