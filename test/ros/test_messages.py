import subprocess
import sys
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from rclpy.serialization import deserialize_message, serialize_message

from purse_ros import msg, srv
from purse_ros.conformal.scores import Terms
from purse_ros.estimator import conformalize
from purse_ros.perception.observation import Observation
from purse_ros.ros.messages import (
    failure_message,
    pose_message,
    purse_message,
    read_poses,
    read_purse,
    read_samples,
    size_text,
)
from purse_ros.ros.parameters import PARAMETERS, check_file


@pytest.mark.parametrize("score", ["pose", "ellipse"])
def test_a_message_read_back_gives_the_same_verdicts(estimator, pipeline, easy_frame, score):
    (prediction,) = pipeline(Observation(easy_frame.rgb, easy_frame.camera))
    symmetries = np.array([np.eye(4), np.diag([-1.0, -1, 1, 1])])
    prediction = replace(
        prediction, unit_sets={score: replace(prediction.unit_sets[score], symmetries=symmetries)}
    )
    ones = Terms(keypoints=np.ones(16), rotation=np.ones(1), translation=np.ones(1), across=np.ones(1))
    guarantee = estimator.rule.guarantee(Terms(keypoints=np.ones((20, 4))))
    small, large = (
        conformalize(prediction, score, ones.times(level), guarantee, 200) for level in (2.0, 2.3)
    )
    message = deserialize_message(serialize_message(purse_message(small)), msg.Purse)

    rotations, translations = large.samples
    rotations = np.concatenate([rotations[:100], rotations[100:] * [-1, -1, 1]])
    verdicts = small.contains(rotations, translations)
    assert 0 < verdicts[100:].sum() < 100
    np.testing.assert_array_equal(read_purse(message).contains(rotations, translations), verdicts)
    np.testing.assert_allclose(read_samples(message)[0], small.samples[0], atol=1e-12)
    assert (message.bounds.rotation, message.bounds.modulo_symmetry) == (small.bounds.rotation, True)
    assert (
        message.bounds.box_min.z
        <= small.samples[1][:, 2].min()
        < small.samples[1][:, 2].max()
        <= message.bounds.box_max.z
    )
    assert (
        read_purse(message)
        .contains(*read_poses([message.bounds.rotation_witness, message.bounds.translation_witness]))
        .all()
    )


def test_integers_and_single_precision_arrive_as_the_numbers_they_are():
    pose = pose_message((np.eye(3, dtype=np.float32), np.array([1, 2, 3])))
    _, translations = read_poses([deserialize_message(serialize_message(pose), type(pose))])
    assert translations.tolist() == [[1, 2, 3]]


def test_every_service_has_the_same_distinct_statuses_and_none_is_zero():
    def codes(service):
        return {
            name: getattr(service.Response, name)
            for name in vars(type(srv.CheckMembership.Response))
            if name.isupper() and name[0] != "_"
        }

    expected = codes(srv.CheckMembership)
    assert sorted(expected.values()) == list(range(1, 16))
    assert [codes(service) for service in (srv.CheckTolerance, srv.CheckClearance, srv.GetReach)] == [
        expected
    ] * 3


def test_the_parameter_file_states_the_nodes_defaults():
    text = (Path(__file__).parents[2] / "config" / "purse_node.yaml").read_text()
    assert yaml.safe_load(text)["/**"]["ros__parameters"] == {
        name: entry[0] for name, entry in PARAMETERS.items()
    }


@pytest.mark.parametrize(
    ("sections", "fits"),
    [
        (["/**"], True),
        (["/*/purse_node"], True),
        (["/**/purse_node"], True),
        (["left: {purse_node"], True),
        (["/right/purse_node", "left/purse_node"], True),
        (["/**", "/right/purse_node"], True),
        (["pose_estimator"], False),
        (["purse_node"], False),
        (["/*"], False),
        (["/left/purse_ros"], False),
    ],
)
def test_a_parameter_file_must_reach_the_node_that_it_is_meant_for(tmp_path, sections, fits):
    lines = [f"{name}: {{ros__parameters: {{epsilon: 1e-2}}}}" + "}" * name.count("{") for name in sections]
    (path := tmp_path / "saved.yaml").write_text("\r\n".join(lines), "utf-8-sig")
    with nullcontext() if fits else pytest.raises(ValueError, match="this node is /left/purse_node"):
        check_file(path, "/left/purse_node")


def test_a_planner_loads_neither_torch_nor_numba():
    code = "import sys, purse_ros.ros.messages; print({'torch', 'numba'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_failure_is_not_called_a_wide_set():
    assert size_text(failure_message("tugboat", "the camera has no pose")) == "has no set"
