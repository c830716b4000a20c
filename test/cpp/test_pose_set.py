"""The installed C++ header and the Python, given the same serialised messages."""

import copy
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from geometry_msgs.msg import PoseArray
from pose_problems import CAMERA, KINDS, discs, make_problem, spins, turn
from rclpy.serialization import deserialize_message, serialize_message

from purse_ros import msg
from purse_ros.estimate import Estimate
from purse_ros.fusion import Fusion
from purse_ros.geometry import Pose, PoseCut
from purse_ros.geometry.ball import PoseBall
from purse_ros.ros.messages import (
    failure_message,
    floats,
    pose_messages,
    purse_message,
    read_poses,
    read_purse,
)

HERE, PREFIX = Path(__file__).parent, Path(sys.prefix)
SQUARE = np.array(list(product((-0.05, 0.05), (-0.05, 0.05), [0.0])))
HOME = Pose(np.eye(3), np.array([0.0, 0.0, 1.0]))


@pytest.fixture(scope="module")
def in_cpp(tmp_path_factory):
    """A function from a message and poses to verdicts, margins and the example planner's decision."""
    folder = tmp_path_factory.mktemp("cpp")
    packages = [each for each in (PREFIX / "include").iterdir() if each.name != "purse_ros"]
    command = ["g++", "-std=c++17", "-Wall", "-Wextra", "-Wpedantic", "-Wshadow", "-Wconversion", "-Werror"]
    command += [HERE / "judge.cpp", "-o", folder / "judge", f"-L{PREFIX}/lib", f"-Wl,-rpath,{PREFIX}/lib"]
    command += [f"-I{PREFIX}/include/purse_ros", f"-I{HERE.parents[1]}/examples/tray_planner"]
    command += [f"-isystem{each}" for each in packages]
    command += [f"-l{name}__rosidl_typesupport_cpp" for name in ("purse_ros", "geometry_msgs")]
    subprocess.run([*command, "-lrmw_fastrtps_cpp"], check=True)

    def judge(message, poses):
        (folder / "purse").write_bytes(serialize_message(message))
        (folder / "poses").write_bytes(serialize_message(PoseArray(poses=poses)))
        done = subprocess.run(
            [folder / "judge", "purse", "poses"], cwd=folder, capture_output=True, text=True
        )
        if done.returncode == 2:
            raise ValueError(done.stderr)
        assert done.returncode == 0, done.stderr
        *rows, decision = done.stdout.splitlines()
        verdicts, margins = np.loadtxt(rows, ndmin=2).T
        return verdicts == 1, margins, decision

    return judge


def in_python(message, poses):
    purse, read = read_purse(deserialize_message(serialize_message(message), msg.Purse)), read_poses(poses)
    return purse.contains(*read), purse.margins(*read)


@pytest.fixture(params=["C++", "Python"])
def judge(request, in_cpp):
    return in_cpp if request.param == "C++" else in_python


@pytest.fixture(scope="module")
def message_of(estimator):
    (model,), guarantee = estimator.bundle.objects, estimator.guarantees["tugboat"]
    return lambda purse: purse_message(
        Estimate(
            model, purse, guarantee, 1.0, Pose.stack([]), pose=HOME, views=3 * isinstance(purse, PoseBall)
        )
    )


def at(x=0.0, y=0.0, z=1.0, spin=0.0):
    return pose_messages(Pose(turn([0, 0, spin]), np.array([x, y, z])).at(None))[0]


def cut(*limits, radius=1e9, **options):
    return discs(SQUARE, *HOME, radius, cut=PoseCut(*HOME, *limits), **options)


# A set, and poses with the margins that follow from its definition.
CASES = {
    "keypoints": (
        discs(SQUARE, *HOME, CAMERA[0, 0] / 100),
        [(at(), 1), (at(x=0.005), 0.5), (at(x=-0.0101), -0.01)],
    ),
    "behind the camera": (discs(SQUARE, *HOME, 10), [(at(z=-1, spin=np.pi), -np.inf), (at(z=0), -np.inf)]),
    "overflow": (cut(np.inf, 1.0), [(at(x=1e300), -np.inf)]),
    "angle": (cut(0.1, np.inf), [(at(spin=0.05), 0.5), (at(spin=-0.2), -1)]),
    "half a turn": (cut(np.pi / 2, np.inf), [(at(spin=np.pi), -1)]),
    "distance": (cut(np.inf, 0.1), [(at(x=0.03, z=1.04), 0.5), (at(z=1.2), -1)]),
    "across": (cut(np.inf, np.inf, 0.01), [(at(y=0.005, z=3), 0.5), (at(x=0.02), -1)]),
    "one pose": (cut(0, 0, 0), [(at(), 1), (at(x=1e-9), -np.inf)]),
    "fused, behind the frame's origin": (
        PoseBall((0.1, 0, 0), PoseCut(np.eye(3), (0, 0, -1), 0.2, 0.01), spins(2)),
        [(at(z=-1), 1), (at(z=-1.005, spin=np.pi), 0.5), (at(z=-1, spin=np.pi / 3), -9)],
    ),
    "symmetry": (
        cut(0.1, 0.01, symmetries=spins(2, through=(0.1, 0, 0))),
        [(at(x=0.205, spin=np.pi), 0.5), (at(spin=np.pi), -19)],
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_margins_follow_the_definition(judge, message_of, name):
    purse, rows = CASES[name]
    poses, expected = zip(*rows, strict=True)
    verdicts, margins, *_ = judge(message_of(purse), list(poses))
    np.testing.assert_allclose(margins, expected, atol=1e-6)
    np.testing.assert_array_equal(verdicts, np.greater(expected, 0))


def around(purse, pose, rng):
    """Poses from deep inside a set to far outside, under each symmetry, with quaternions not quite of unit length."""
    steps = np.geomspace(1e-6, 1, 120)[:, None] * rng.normal(size=(2, 120, 3))
    rotations, place = turn(steps[0]) @ pose[0], Pose(*pose).apply(purse.center)
    poses = Pose(rotations, place + np.linalg.norm(place) * steps[1] - rotations @ purse.center)
    messages = pose_messages(poses @ Pose.from_matrix(rng.choice(purse.symmetries, 120)).inverse())
    for each, scale in zip(messages, rng.choice([1, -1, 1.009], 120).tolist(), strict=True):
        for axis in "xyzw":
            setattr(each.orientation, axis, scale * getattr(each.orientation, axis))
    return messages


def assert_agree(in_cpp, message, poses):
    (verdicts, margins, _), (wanted_verdicts, wanted_margins) = (
        in_cpp(message, poses),
        in_python(message, poses),
    )
    np.testing.assert_allclose(margins, wanted_margins, rtol=1e-7, atol=1e-7)
    np.testing.assert_array_equal(verdicts, wanted_verdicts)
    return verdicts


@pytest.mark.parametrize("kind", KINDS)
def test_both_agree_on_random_sets(in_cpp, message_of, kind):
    for seed in range(3):
        problem, rng = make_problem(kind, seed), np.random.default_rng(seed)
        message = message_of(problem.purse)
        message.camera_matrix[1] = 0.01 * seed  # skew
        assert_agree(in_cpp, message, around(problem.purse, problem.truth, rng))


@pytest.mark.parametrize("fused", [False, True])
def test_both_agree_on_a_published_set(in_cpp, estimator, easy_depth_frame, fused):
    shot = easy_depth_frame.rgb, easy_depth_frame.camera
    (estimate,) = Fusion(estimator)(*shot, easy_depth_frame.camera_pose) if fused else estimator(*shot)
    poses = around(estimate.purse, estimate.pose, np.random.default_rng(0))
    assert 0 < assert_agree(in_cpp, purse_message(estimate), poses).mean() < 1


def changed(field, change):
    return lambda message: setattr(message, field, floats(change(np.array(getattr(message, field)))))


FAULTS = {
    "too few centers": changed("centers", lambda numbers: numbers[2:]),
    "a keypoint cut short": changed("keypoints", lambda numbers: numbers[:-1]),
    "a keypoint at NaN": changed("keypoints", lambda numbers: [np.nan, *numbers[1:]]),
    "a shape that is no ellipse": changed("shapes", lambda numbers: [1, 2, 2, 1, *numbers[4:]]),
    "no symmetry": changed("symmetries", lambda _: []),
    "no identity": changed("symmetries", lambda _: np.diag([-1, -1, 1, 1]).flat),
    "a mirror": changed("symmetries", lambda numbers: [*numbers, *np.diag([-1, 1, 1, 1]).flat]),
    "no camera": lambda message: message.camera_matrix.fill(0),
    "a fused set with a line of sight": lambda message: [
        setattr(message, *pair) for pair in (("views", 2), ("cut_across", 0.1))
    ],
    "a negative limit": lambda message: setattr(message, "cut_across", -1.0),
    "a cut with no pose": lambda message: setattr(message.cut_pose.orientation, "w", 0.0),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_malformed_set_is_refused(judge, message_of, fault):
    message = message_of(cut(0.1, 0.1))
    FAULTS[fault](message)
    with pytest.raises(ValueError, match=r"must|needs|cannot reshape"):
        judge(message, [at()])


def test_a_failed_frame_has_no_set(judge):
    with pytest.raises(ValueError, match="duck has no set, as inference failed"):
        judge(failure_message("duck", "inference failed"), [at()])


@pytest.mark.parametrize(
    ("part", "axis", "value"),
    [
        ("position", "x", np.nan),
        ("position", "z", np.inf),
        ("orientation", "w", 0.0),
        ("orientation", "w", 1.02),
    ],
)
def test_a_malformed_pose_is_neither_inside_nor_outside(judge, message_of, part, axis, value):
    pose = at()
    setattr(getattr(pose, part), axis, value)
    with pytest.raises(ValueError, match="a finite position and a unit quaternion"):
        judge(message_of(cut(0.1, 0.1)), [pose])


def test_the_example_planner_picks_only_when_one_slot_is_left(in_cpp, message_of):
    slots, narrow = [at(x=-0.03), at(), at(x=0.03)], message_of(cut(0.1, 0.01))
    void, empty = copy.deepcopy(narrow), copy.deepcopy(narrow)
    void.guarantee.in_force, void.guarantee.reason, empty.status = False, "it is stale", msg.Purse.EMPTY
    assert in_cpp(narrow, slots)[2] == "pick from slot 1"
    assert in_cpp(narrow, slots[::2])[2] == "leave it, as it sits in no slot"
    assert in_cpp(message_of(cut(0.1, 0.05)), slots)[2] == "look again, as it may be in any of 3 slots"
    assert in_cpp(void, slots)[2] == "look again, as it is stale"
    assert in_cpp(empty, slots)[2] == "look again, as the set has no known member"
