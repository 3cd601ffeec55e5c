import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap on memory")
def test_input_past_each_limit_is_refused_with_little_memory():
    command = [sys.executable, "-m", "tests.robustness.excesses"]
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True, timeout=300)
    for line in output.splitlines():
        assert any(
            word in line
            for word in ("limit", " over ", "at most", "equal to", "Give 2", "memory", "valid int")
        ), line
