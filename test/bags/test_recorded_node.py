import json

import pytest

from purse_ros.cli import main
from purse_ros.datasets.bop import write_scene


@pytest.mark.slow
def test_the_live_nodes_recorded_sets_score_as_the_estimator_does(tmp_path, frames, bundle_copy, capsys):
    pytest.importorskip("rclpy")
    from live_node import record_node

    source, bags = tmp_path / "source", (tmp_path / "whole", tmp_path / "light")
    write_scene(source, frames[:6], simulated=True)
    write_scene(tmp_path / "calibration", frames[6:12], simulated=True)
    assert main(["calibrate", str(bundle_copy), str(tmp_path / "calibration"), "--epsilon", "0.6"]) == 0
    # A short loop repeats its pictures, as only a simulated camera may. A busy machine answers late.
    record_node(bags, source, 6, [1], 3, bundle=bundle_copy, epsilon=0.6, simulated="true", max_age=600)

    def figures(bag, *options):
        assert (
            main(["evaluate", str(bundle_copy), str(bag), *options, "--json", str(tmp_path / "out.json")])
            == 0
        )
        return json.loads((tmp_path / "out.json").read_text())["all"]

    expected = pytest.approx(figures(source, "--epsilon", "0.6"), rel=1e-3)
    assert figures(bags[0], "--recorded", "--report", str(tmp_path / "report.html")) == expected
    assert figures(bags[1], "--recorded", "--report", str(tmp_path / "report.html")) == expected

    assert main(["calibrate", str(bundle_copy), str(source), "--epsilon", "0.6"]) == 0
    for bag in bags:
        assert main(["evaluate", str(bundle_copy), str(bag), "--recorded"]) == 1
        assert "made the bundle's calibration" in capsys.readouterr().err
