"""Each host is a real program, in a folder of its own, and must leave no process behind."""

import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))  # for `kit`

pytest.register_assert_rewrite("hosting")


@pytest.fixture
def site(tmp_path_factory):
    from hosting import Site

    with Site(tmp_path_factory.mktemp("site")) as site:
        yield site
