"""Each way to install the package, tried on another Python, in a clean venv outside the checkout.

A build serves one interpreter, so pairing ways with Pythons covers both for the price of one.
"""

import os
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
OLDEST, NEWEST, FREE_THREADED = "3.10", "3.15", "3.14t"

# The tests that lean on the interpreter's own workings.
TOPICS = "async_handlers executors host leaks many_threads request shipping user_code values"
SUBSET = [ROOT / f"tests/python/test_{topic}.py" for topic in TOPICS.split()]
# These are slow, and lean on its version but not on its GIL.
BY_VERSION = [ROOT / f"tests/python/test_{topic}.py" for topic in ("executor_programs", "types")]
TOOLS = "mypy numpy pytest pytest-timeout pytest-xdist tqdm"

pytestmark = pytest.mark.timeout(900)


def run(*command, cwd, **variables):
    """What it prints on standard error is left for pytest to show."""
    environment = os.environ | variables
    environment.pop("PYTHONPATH", None)
    done = subprocess.run(command, cwd=cwd, env=environment, stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        pytest.fail(f"{' '.join(map(str, command))} failed:\n{done.stdout}", pytrace=False)
    return done.stdout.strip()


def find_python(version):
    found = subprocess.run([ROOT / "scripts/find-python", version], capture_output=True, text=True)
    if found.returncode == 3 and not os.environ.get("CI"):
        pytest.skip(found.stderr.strip())
    assert found.returncode == 0, found.stderr
    return found.stdout.strip()


def sdist(python, folder):
    # Cargo would take files with the usual fixed date for those that it has built already.
    run("make", "sdist", f"DIST={folder}", cwd=ROOT, SOURCE_DATE_EPOCH=str(int(time.time())))
    [archive] = folder.glob("tymeac-*.tar.gz")
    return archive


def git_url(python, folder):
    """Of a commit of the working tree, which may be ahead of HEAD."""
    git = "git", "-c", "user.name=test", "-c", "user.email=test@example.invalid"
    git += f"--git-dir={folder / '.git'}", f"--work-tree={ROOT}"
    run("git", "init", "--quiet", folder, cwd=ROOT)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--no-verify", "--message=Snapshot", cwd=ROOT)
    return f"git+{folder.as_uri()}"


def wheel(python, folder):
    run("make", "dist", f"DIST={folder}", f"PYTHON={python}", "PROFILE=dev", cwd=ROOT)
    [built] = folder.glob("tymeac-*.whl")
    assert "-manylinux_2_" in built.name
    return built


@pytest.fixture(scope="module", autouse=True)
def cheap_builds():
    """Unoptimised, and with the dependencies built once for all three."""
    with pytest.MonkeyPatch.context() as patch:
        target = ROOT / os.environ.get("CARGO_TARGET_DIR", "target") / "pythons"
        patch.setenv("CARGO_TARGET_DIR", str(target))
        patch.setenv("CARGO_INCREMENTAL", "0")
        patch.setenv("CARGO_PROFILE_DEV_DEBUG", "0")
        patch.setenv("MATURIN_PEP517_ARGS", "--profile dev")
        yield


@pytest.fixture(
    scope="module",
    params=[(OLDEST, sdist), (NEWEST, git_url), (FREE_THREADED, wheel)],
    ids=lambda it: f"{it[0]}-{it[1].__name__}",
)
def python(request, tmp_path_factory):
    """That of a venv which has the package and what it depends on."""
    version, make_source = request.param
    base, venv = find_python(version), tmp_path_factory.mktemp("venv")
    source = make_source(base, tmp_path_factory.mktemp("source"))
    run(base, "-m", "venv", venv, cwd=venv)
    run(venv / "bin/pip", "install", "--no-cache-dir", source, cwd=venv)
    return venv / "bin/python"


def include_dir(python):
    program = "import tymeac; print(tymeac.include_dir())"
    return Path(run(python, "-c", program, cwd=python.parent))


def test_the_headers_arrive_as_files(python):
    folder = include_dir(python)
    assert folder.is_relative_to(python.parents[1])
    arrived = {it.name: it.read_bytes() for it in folder.iterdir() if not it.is_symlink()}
    assert arrived == {it.name: it.read_bytes() for it in (ROOT / "include").iterdir()}


PROGRAM = """\
import os, signal, sys
import tymeac

assert "t" not in sys.abiflags or not sys._is_gil_enabled()
with tymeac.Scheduler() as scheduler:
    for isolation in ("thread", "process"):
        where = scheduler.add_queue(f"where {isolation}", lambda: os.getpid(), isolation=isolation)
        plugin = scheduler.add_plugin_queue(isolation, "plugin.so", "serve", isolation=isolation)
        print(isolation, where() == os.getpid(), plugin(b""))
    print(signal.Signals(plugin.submit(b"crash").exception().signal).name, plugin(b""))
"""


def test_thread_process_and_plugin_queues_work(python, tmp_path):
    source, headers = ROOT / "tests/plugins/versioned.c", include_dir(python)
    run("cc", "-shared", "-fPIC", f"-I{headers}", source, "-o", "plugin.so", cwd=tmp_path)
    (tmp_path / "program.py").write_text(PROGRAM)
    printed = run(python, "-W", "error", "program.py", cwd=tmp_path).splitlines()
    assert printed[:2] + printed[-1:] == ["thread True b'1'", "process False b'1'", "SIGABRT b'1'"]


def test_the_command_arrives(python, tmp_path):
    assert run(python.with_name("tymeac"), "status", "--json", cwd=tmp_path).startswith("[")


def test_what_depends_on_the_interpreter(python, tmp_path):
    """It comes last, since the tools that it installs could hide a missing dependency."""
    versions = "--constraint", ROOT / "requirements-dev.txt"
    run(python, "-m", "pip", "install", "--no-compile", *versions, *TOOLS.split(), cwd=tmp_path)
    options = "-q", "-n", "2", "-k", "not _gib_", f"--basetemp={tmp_path / 'tests'}"
    # Hundreds of interpreters start, and this one may have come without bytecode.
    cache = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(tmp_path / "bytecode")}
    has_gil = run(python, "-c", "import sys; print(sys.abiflags)", cwd=tmp_path) != "t"
    run(python, "-m", "pytest", *options, *SUBSET, *BY_VERSION * has_gil, cwd=tmp_path, **cache)
