"""One scene, through other cameras."""

import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from purse_ros.geometry import Camera, angle_between
from purse_ros.geometry.camera import project
from purse_ros.perception.observation import Observation


def assert_same_pose(one, other):
    assert angle_between(one.rotation, other.rotation) < one.bounds.rotation / 3
    np.testing.assert_allclose(one.translation, other.translation, atol=one.bounds.translation / 3)


def test_full_hd_gives_the_same_pose_with_sets_in_its_own_pixels(estimator, easy_frame):
    zoom = np.array([[2.25, 0, 240.625], [0, 2.25, 0.625], [0, 0, 1]])
    rgb = cv2.warpAffine(easy_frame.rgb, zoom[:2], (1920, 1080), flags=cv2.INTER_CUBIC)
    (small,) = estimator(easy_frame.rgb, easy_frame.camera)
    (large,) = estimator(rgb, Camera(zoom @ easy_frame.camera.matrix, 1920, 1080))
    assert_same_pose(small, large)
    errors = (large.purse.centers - zoom[:2, 2]) / 2.25 - small.purse.centers
    assert np.median(np.linalg.norm(errors, axis=1)) < 1
    ratios = np.linalg.det(large.purse.shapes) / np.linalg.det(small.purse.shapes)
    assert np.median(ratios) ** 0.25 == pytest.approx(2.25, rel=0.25)


def test_a_rectifying_turn_is_undone(estimator, easy_frame):
    matrix, turn = easy_frame.camera.matrix, Rotation.from_rotvec([0.03, -0.05, 0.1]).as_matrix()
    rgb = cv2.warpPerspective(
        easy_frame.rgb, matrix @ turn @ np.linalg.inv(matrix), (640, 480), flags=cv2.INTER_CUBIC
    )
    (plain,) = estimator(easy_frame.rgb, easy_frame.camera)
    assert_same_pose(plain, *estimator(rgb, Camera(matrix, 640, 480, rectification=turn)))


def test_a_second_stereo_cameras_sets_hold_the_truth_in_the_first_ones_frame(estimator, frames):
    camera, position = frames[0].camera, np.array([0.12, 0, 0])
    second, ratios = Camera(camera.matrix, 640, 480, position=position), []
    assert "calibrated camera" in estimator.void_reason(second)
    for frame in frames[:6]:
        truth = frame.poses_of(1).at(0)
        for plain, moved in zip(
            *(estimator.pipeline(Observation(frame.rgb, each)) for each in (camera, second)), strict=True
        ):
            moved_score = moved.unit_sets["pose"].distances(truth.shifted(position)).worst
            ratios.append(moved_score / plain.unit_sets["pose"].distances(truth).worst)
            (estimate,) = estimator.estimates([moved], second)
            np.testing.assert_allclose(moved.pose.translation, plain.pose.translation + position)
            pixels = project(moved.model.keypoints, *truth.shifted(position), camera.matrix)
            assert np.median(np.linalg.norm(estimate.purse.centers - pixels, axis=1)) < 15
    assert 0.7 < np.median(ratios) < 1.3
