"""Waiting for the arm's pose, on a clock that only sleeping moves."""

from types import SimpleNamespace

from std_msgs.msg import Header

from purse_ros.geometry import Pose
from purse_ros.ros import camera_poses


def test_poses_that_lag_the_camera_are_waited_for_again_after_an_outage(monkeypatch):
    now = due = 0.0

    def sleep(seconds):
        nonlocal now
        now += seconds

    def camera_in(frame, image):
        if now < due:
            raise LookupError("it has not come yet")
        return Pose.identity()

    def has_pose(lag):
        nonlocal due
        sleep(0.1)
        due = now + lag
        try:
            return bool(poses.at(Header()))
        except ValueError:
            return False

    monkeypatch.setattr(camera_poses, "time", SimpleNamespace(monotonic=lambda: now, sleep=sleep))
    monkeypatch.setattr(camera_poses, "HAS_TF", True)
    poses = camera_poses.CameraPoses(None, "base", "", SimpleNamespace(camera_in=camera_in))
    assert has_pose(0.1)
    assert not any(has_pose(float("inf")) for _ in range(100))
    assert now < 13  # Few of those frames were held up.
    found = [has_pose(0.1) for _ in range(40)]
    assert all(found[21:])
