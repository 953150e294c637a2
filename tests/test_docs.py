"""The examples of the README and the manual, run outside the checkout against the install."""

import contextlib
import os
import re
import sqlite3
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[1]
PREFIX = ROOT / "build" / "prefix"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```$", (ROOT / page).read_text(), re.M | re.S)


def run(command, folder, **keywords):
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, **keywords)
    assert (done.returncode, done.stderr) == (0, "")
    return re.sub(r"worker \d+ \(pid \d+\)", "worker", done.stdout).splitlines()


@pytest.mark.parametrize(("language", "file"), [("python", "first.py"), ("c", "first.c")])
def test_the_readme_shows_the_examples_as_they_are(language, file):
    assert blocks("README.md", language)[0] == (ROOT / "examples" / file).read_text()


def test_the_executor_example_survives_its_crash(tmp_path):
    (tmp_path / "second.py").write_text(blocks("README.md", "python")[1])
    printed = run([sys.executable, "second.py"], tmp_path)
    assert printed[:1] + printed[-1:] == ['queue "executor": worker was killed by SIGABRT', "256"]


def test_the_python_example_survives_its_crash(tmp_path):
    (tmp_path / "first.py").write_text(blocks("README.md", "python")[0])
    printed = run([sys.executable, "first.py"], tmp_path)
    assert printed[:2] + printed[-1:] == [
        "-100",
        'queue "divide": worker was killed by SIGABRT',
        "100",
    ]
    assert printed[-2].endswith('first.py", line 11 in divide')


def test_the_c_example_builds_as_the_readme_says_and_survives_its_crash(tmp_path):
    (tmp_path / "first.c").write_text(blocks("README.md", "c")[0])
    (tmp_path / ".local").symlink_to(PREFIX)
    command = blocks("README.md", "sh")[1].replace("cc ", "cc -Wall -Wextra -Werror ", 1)
    printed = run(["sh", "-c", command], tmp_path, env={**os.environ, "HOME": str(tmp_path)})
    assert printed[:2] + printed[-1:] == ["a", 'queue "echo": worker was killed by SIGABRT', "b"]
    assert printed[-2].startswith("  echo")


def test_the_c_page_survives_its_failure_and_its_crash(tmp_path):
    (tmp_path / "main.c").write_text(blocks("docs/c.md", "c")[0])
    (tmp_path / ".local").symlink_to(PREFIX)
    command = blocks("docs/c.md", "sh")[0].replace("cc ", "cc -Wall -Wextra -Werror ", 1)
    printed = run(["sh", "-c", command], tmp_path, env={**os.environ, "HOME": str(tmp_path)})
    assert printed == ["sent", "FAILED", "WORKER_CRASH", "sent"]


def build_as_the_cpp_page_says(number, file, folder):
    (folder / file).write_text(blocks("docs/cpp.md", "cpp")[number])
    (folder / ".local").symlink_to(PREFIX)
    command = blocks("docs/cpp.md", "sh")[number].replace("c++ ", "c++ -Wall -Wextra -Werror ", 1)
    return run(["sh", "-c", command], folder, env={**os.environ, "HOME": str(folder)})


def test_the_cpp_example_survives_its_exception_and_its_crash(tmp_path):
    printed = build_as_the_cpp_page_says(0, "main.cpp", tmp_path)
    assert printed == ["25", "FAILED", "WORKER_CRASH", "20"]


def test_the_cpp_plugin_serves_python(tmp_path):
    build_as_the_cpp_page_says(1, "redact.cpp", tmp_path)
    (tmp_path / "example.py").write_text(blocks("docs/cpp.md", "python")[0] + "print('the end')\n")
    assert run([sys.executable, "example.py"], tmp_path) == ["the end"]


@pytest.mark.parametrize(
    "source",
    [
        pytest.param(source, id=f"{page}-{number}")
        for page in (
            "python",
            "functions",
            "handlers",
            "executors",
            "load",
            "statistics",
            "serving",
        )
        for number, source in enumerate(blocks(f"docs/{page}.md", "python"))
    ],
)
def test_the_manuals_python_holds_its_own_assertions(source, tmp_path):
    (tmp_path / "example.py").write_text(source + "__name__ == '__main__' and print('the end')\n")
    assert run([sys.executable, "example.py"], tmp_path) == ["the end"]


def test_the_manuals_file_is_served_called_and_recorded(tmp_path):
    (tmp_path / "billing").mkdir()
    (tmp_path / "billing/taxes.py").write_text("connect = dict\ntax = lambda it: 3 * it['zone']")
    (tmp_path / "billing.toml").write_text(blocks("docs/serving.md", "toml")[0])
    (tmp_path / "librate.so").touch()
    path = {**os.environ, "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    serve = ["tymeac", "serve", "billing.toml"]
    with subprocess.Popen(serve, cwd=tmp_path, env=path, stderr=subprocess.PIPE) as server:
        try:
            server.stderr.readline()
            call = blocks("docs/serving.md", "sh")[0]
            assert run(["sh", "-c", call], tmp_path, env=path) == ["21"]
            record = blocks("docs/statistics.md", "sh")[0].replace("--every 10s", "")
            run(
                ["sh", "-ec", f"! tymeac call billing tax < /dev/null 2>&-\n{record}"],
                tmp_path,
                env=path,
            )
        finally:
            server.terminate()
    with contextlib.closing(sqlite3.connect(tmp_path / "billing.db")) as database:
        [found] = database.execute(blocks("docs/statistics.md", "sql")[0])
    assert found[1:] == ("tax", 0, 1)
