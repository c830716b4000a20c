import json
import subprocess
import sys
from pathlib import Path


def test_the_benchmark_times_every_interface_with_its_baselines(bundle_copy, tmp_path):
    command = [
        Path(sys.executable).with_name("purse"),
        "benchmark",
        bundle_copy,
        "--json",
        tmp_path / "b.json",
    ]
    options = ["--frames", "4", "--objects", "2", "--sizes", "vga", "--device", "cpu", "--skip", "train"]
    result = subprocess.run([*command, *options], capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    figures = json.loads((tmp_path / "b.json").read_text())
    rows = {row["name"]: row for row in figures["rows"]}
    assert figures["precision"] == "int8"
    assert all(name in result.stdout for name in rows)
    for name in (
        "library: image to bounds and 100 samples",
        "baseline: the same in eager float32 PyTorch",
        "ROS: image to sets",
    ):
        assert rows[name]["count"] == 4
        assert 0 < rows[name]["median_ms"] <= rows[name]["p99_ms"]
        assert 50 < rows[name]["peak_mb"] < 2000
    for name in ("one thread: matcher", "command line: purse evaluate", "baseline: an empty echo node"):
        assert rows[name]["yardsticks"] > 0
    assert rows["yardstick"]["yardsticks"] > 0.999
    assert rows["ROS: image to sets, at 30 Hz"]["note"].endswith("of 12 answered")
    assert rows["ROS, while frames flow: 1,000 flat_poses"]["count"] > 0
    for name in ("with depth", "given poses", "fused"):
        assert rows[f"ROS: {name}"]["count"] == 4
    for name in ("with depth", "given poses, checked and certified", "a fused set of 3 views, with envelope"):
        assert rows[f"library: {name}"]["yardsticks"] > 0
    for name in ("command line: purse calibrate", "a frame, indexed and thinned"):
        assert rows[name]["median_ms"] > 0
