import cv2
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from purse_ros.geometry import Camera, angle_between
from purse_ros.geometry.camera import project
from purse_ros.geometry.pnp import fit_pose

MATRIX = np.array([[460.0, 0, 330], [0, 455, 245], [0, 0, 1]])


@pytest.mark.parametrize(
    ("model", "coefficients"),
    [
        ("plumb_bob", [-0.28, 0.07, 0.002, -0.001, 0]),
        ("rational_polynomial", [0.5, -0.1, 0.001, 0.001, 0.01, 0.8, -0.05, 0.02]),
        ("equidistant", [-0.01, 0.04, -0.05, 0.02]),
        ("equidistant", [0, 0, 0, 0]),
    ],
)
def test_undistortion_moves_a_spot_to_its_pinhole_pixel(model, coefficients):
    point, zero = np.array([[[0.45, -0.3, 1.0]]]), np.zeros(3)
    lens = cv2.fisheye if model == "equidistant" else cv2
    spot = lens.projectPoints(point, zero, zero, MATRIX, np.array(coefficients, float))[0].ravel()
    pixels = np.stack(np.meshgrid(np.arange(640), np.arange(480)), axis=-1)
    image = np.exp(-((pixels - spot) ** 2).sum(axis=-1) / 8).astype(np.float32)
    ideal = Camera(MATRIX, 640, 480, coefficients, model).undistort(image)
    expected = project(point[0], np.eye(3), zero, MATRIX)[0]
    assert np.linalg.norm(spot - expected) > 5
    np.testing.assert_allclose(np.tensordot(ideal, pixels, 2) / ideal.sum(), expected, atol=0.1)


RADIAL, RATIONAL, FISHEYE = (
    [-0.05, 0.04, 0.001, 0.002, -0.01],
    [0.5, -0.1, 0, 0, 0, 0.8, 0, 0],
    [0.01, 0.04, 0, 0],
)


@pytest.mark.parametrize(
    ("sent", "standard"),
    [
        (([*RADIAL, 0, 0, 0], "plumb_bob"), (RADIAL, "plumb_bob")),
        (([*RADIAL, *[0] * 9], "rational_polynomial"), (RADIAL, "plumb_bob")),
        ((RADIAL, "rational_polynomial"), (RADIAL, "plumb_bob")),
        ((RADIAL, "Inverse Brown Conrady"), (RADIAL, "plumb_bob")),
        ((RADIAL[:4], "radtan"), ([*RADIAL[:4], 0], "plumb_bob")),
        ((RATIONAL, "plumb_bob"), (RATIONAL, "rational_polynomial")),
        (([*FISHEYE, 0], "Kannala Brandt4"), (FISHEYE, "equidistant")),
        (([0] * 4, "fisheye"), ([0] * 4, "equidistant")),
        (([], ""), ([0] * 5, "plumb_bob")),
    ],
)
def test_a_lens_is_the_same_under_any_drivers_name_and_padding(sent, standard):
    camera = Camera(MATRIX, 640, 480, *sent)
    assert (camera.distortion.tolist(), camera.distortion_model) == standard
    assert camera.matches(Camera(MATRIX, 640, 480, *standard))


def test_equal_coefficients_of_another_model_are_another_lens():
    assert not Camera(MATRIX, 640, 480, FISHEYE).matches(Camera(MATRIX, 640, 480, FISHEYE, "equidistant"))


@pytest.mark.parametrize(
    "arguments",
    [
        (np.zeros((3, 3)), 640, 480),
        (MATRIX.T, 640, 480),
        (MATRIX * np.nan, 640, 480),
        (MATRIX, 0, 480),
        (MATRIX, 640, 480, [0.1, 0.2]),
        (MATRIX, 640, 480, [0.1, 0, 0, 0], "fov"),
        (MATRIX, 640, 480, [0.1, 0, 0, 0, 0.1], "equidistant"),
    ],
)
def test_an_impossible_camera_is_refused(arguments):
    with pytest.raises(ValueError, match=r"camera|distortion"):
        Camera(*arguments)


def test_pnp_ignores_an_outlier_and_its_covariance_matches_its_scatter():
    rng = np.random.default_rng(0)
    points, translation = rng.uniform(-0.06, 0.06, (16, 3)), np.array([0.1, -0.05, 0.6])
    points -= points.mean(axis=0)
    rotation = Rotation.from_rotvec([0.4, -1, 2]).as_matrix()
    pixels, covariances = project(points, rotation, translation, MATRIX), np.tile(np.eye(2), (16, 1, 1))

    fit = fit_pose(points, pixels + np.eye(16, 1) * 40, covariances, MATRIX)
    assert angle_between(fit.pose.rotation, rotation) < 0.005

    # Noise well under the stated deviation leaves the robust weights near one.
    fits = [fit_pose(points, pixels + rng.normal(0, 0.1, (16, 2)), covariances, MATRIX) for _ in range(300)]
    errors = [
        [*Rotation.from_matrix(each.pose.rotation @ rotation.T).as_rotvec(), *each.pose.translation]
        for each in fits
    ]
    np.testing.assert_allclose(
        np.std(errors, axis=0), 0.1 * np.sqrt(fits[0].covariance.diagonal()), rtol=0.15
    )


def test_pnp_gives_no_pose_for_pixels_that_coincide():
    points = np.random.default_rng(0).random((8, 3))
    assert fit_pose(points, np.ones((8, 2)), np.tile(np.eye(2), (8, 1, 1)), MATRIX) is None
