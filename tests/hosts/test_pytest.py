"""pytest as the host: a user's own tests, and those of the guide to testing."""

import re
from pathlib import Path

import pytest

GUIDE = (Path(__file__).resolve().parents[2] / "docs" / "testing.md").read_text()


@pytest.mark.parametrize("layout", ["folder", "package"])
@pytest.mark.parametrize("mode", ["prepend", "importlib"])
def test_handlers_may_be_defined_in_a_test_module(site, mode, layout):
    (tests := site.folder / "tests").mkdir()
    (site.folder / "users_conftest.py").rename(tests / "conftest.py")
    (site.folder / "users_tests.py").rename(tests / "test_handlers.py")
    if layout == "package":
        (tests / "__init__.py").touch()
    assert "10 passed" in site.run("pytest", "-q", "-Werror", f"--import-mode={mode}")


def block(language):
    return re.search(rf"^```{language}\n(.*?)^```$", GUIDE, re.M | re.S)[1]


@pytest.fixture
def guide(site):
    """A site with the guide's files, each of which is named in its first line."""
    for source, name in re.findall(r"^```python\n(# (\S+)\n.*?)^```$", GUIDE, re.M | re.S):
        (site.folder / name).write_text(source)
    return site


def test_the_guides_tests_pass(guide):
    assert "5 passed" in guide.run("pytest", "-q", "-Werror")


def test_the_guides_coverage_sees_the_line_that_only_a_worker_runs(guide):
    assert re.search(r"^prices.py .* 100%$", guide.run("sh", "-ec", block("sh")), re.M)


def test_coverage_measures_worker_processes_as_the_guide_says(site):
    (site.folder / ".coveragerc").write_text(block("ini"))
    commands = "coverage run measured.py; coverage combine; coverage report --include=measured.py"
    assert re.search(r"^measured.py .* 100%$", site.run("sh", "-ec", commands), re.M)
