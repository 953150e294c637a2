"""A short run of `make soak`."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize("host", ["c", "python"])
def test_a_host_under_mixed_load_and_faults_keeps_every_promise(host):
    soak = [sys.executable, Path(__file__).with_name("soak.py"), "--hosts", host]
    result = subprocess.run([*soak, "--seed=1", "--requests=21000"], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
