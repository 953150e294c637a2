"""CPython's own test_concurrent_futures, run on Tymeac's executors by adapter.py."""

import importlib.util
import json
import os
import re
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatch
from pathlib import Path

import pytest
from departures import FAILURES, LEFT_OUT, SKIPS

HERE = Path(__file__).resolve().parent

# The tests mostly sleep. With many more at once, the starts would upset their timing.
SIDE_BY_SIDE = 8


def find_test_package():
    """The interpreter's own, or Debian's for this version. CPYTHON_TESTS may name another."""
    if named := os.environ.get("CPYTHON_TESTS"):
        return Path(named).absolute()
    if importlib.util.find_spec("test") and importlib.util.find_spec(
        "test.test_concurrent_futures"
    ):
        return Path(sysconfig.get_path("stdlib"), "test")
    version = sysconfig.get_python_version()
    need_packages = HERE.parents[1] / "scripts" / "need-packages"
    subprocess.run([need_packages, f"libpython{version}-testsuite"], check=True)
    return Path(f"/usr/lib/python{version}/test")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    """For each CLASS.TEST, how it ended and with what words."""
    folder = tmp_path_factory.mktemp("cpython")
    # Only this package of the other build is to come before the interpreter's own.
    (folder / "test").symlink_to(find_test_package())

    def adapter(*name):
        report = folder / f"{''.join(name)}.json"
        done = subprocess.run(
            [sys.executable, HERE / "adapter.py", report, *name],
            cwd=folder,
            env=os.environ | {"PYTHONPATH": str(folder)},
            capture_output=True,
            text=True,
            timeout=100,
        )
        assert done.returncode == 0, done.stderr
        return json.loads(report.read_text())

    names = [it for it in adapter() if it not in LEFT_OUT]
    names.sort(key=lambda it: "Wait" not in it)  # They take longest.
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        return {test: end for report in pool.map(adapter, names) for test, end in report.items()}


def departure(test):
    return next((it for it in FAILURES if fnmatch(test, it.tests)), None)


def test_every_test_that_is_not_listed_passes(outcomes):
    unlisted = {test: end for test, end in outcomes.items() if not departure(test)}
    failures = [f"{test}\n{text}" for test, (end, text) in unlisted.items() if end == "failed"]
    assert not failures, "\n".join(failures)
    assert {text for end, text in unlisted.values() if end == "skipped"} <= SKIPS
    assert sum(end == "passed" for end, _ in unlisted.values()) > 150


def test_every_listed_test_fails_as_the_list_says(outcomes):
    surprises = [
        f"{test} {end}\n{text}"
        for test, (end, text) in outcomes.items()
        if (listed := departure(test)) and not (end == "failed" and re.search(listed.symptom, text))
    ]
    assert not surprises, "\n".join(surprises)
