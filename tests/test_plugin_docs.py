"""The plugin page's example, built and run as the page says."""

import os
import sys
from pathlib import Path

from test_docs import blocks, run


def test_the_plugin_builds_with_the_packages_headers_and_answers(tmp_path):
    page = "docs/plugins.md"
    (tmp_path / "shout.c").write_text(blocks(page, "c")[0])
    (tmp_path / "example.py").write_text(blocks(page, "python")[0] + "print('reached the end')\n")
    command = blocks(page, "sh")[0].replace("cc ", "cc -Wall -Wextra -Werror ", 1)
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    run(["sh", "-c", command], tmp_path, env={**os.environ, "PATH": path})
    assert run([sys.executable, "example.py"], tmp_path) == ["reached the end"]
