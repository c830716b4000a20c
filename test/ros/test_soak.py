import subprocess
import sys
from pathlib import Path


def test_a_short_soak():
    command = [sys.executable, Path(__file__).parents[2] / "experiments" / "soak.py", "--minutes", "0.3"]
    result = subprocess.run(command, capture_output=True, text=True, timeout=900, check=False)
    assert result.returncode == 0, result.stdout + result.stderr
