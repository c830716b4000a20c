import numpy as np
import torch

from purse_ros.networks.crops import Pyramid, to_frame, warp_of_box
from purse_ros.networks.grid import cell_pixels
from purse_ros.networks.heatmaps import decode_heatmaps
from purse_ros.networks.votes import decode_votes
from purse_ros.settings import KeypointSettings, NetworkSettings

CELLS = cell_pixels(28, 28)


def decoded(logits):
    row = decode_heatmaps(torch.tensor(logits).view(1, 1, 28, 28))[0, 0].numpy()
    return row[:2], row[2:6].reshape(2, 2)


def test_a_gaussian_heatmap_gives_its_centre_and_covariance():
    center, covariance = np.array([40.7, 71.2]), np.array([[14.0, 4], [4, 8]])
    logits = -0.5 * np.einsum("ni,ij,nj->n", CELLS - center, np.linalg.inv(covariance), CELLS - center)
    peak, moments = decoded(logits)
    np.testing.assert_allclose(peak, center, atol=0.1)
    np.testing.assert_allclose(moments, covariance, atol=0.5)


def test_a_second_mode_stretches_the_ellipse_and_leaves_the_peak():
    near, far = (np.exp(-((CELLS - center) ** 2).sum(axis=1) / 12) for center in ([30, 50], [90, 50]))
    peak, moments = decoded(np.log(near + 0.3 * far + 1e-30))
    np.testing.assert_allclose(peak, [30, 50], atol=0.1)
    assert moments[0, 0] > 50 * moments[1, 1]


def test_votes_meet_at_a_keypoint_outside_the_mask():
    rng = np.random.default_rng(0)
    keypoints = np.array([[85.0, 30], [41, 63]])
    towards = keypoints[:, :, None] - CELLS.T
    votes = towards / np.linalg.norm(towards, axis=1, keepdims=True) + rng.normal(0, 0.01, towards.shape)
    mask = 25 - np.linalg.norm(CELLS - [45, 60], axis=1)
    centers, _ = decode_votes(mask.reshape(28, 28), votes.reshape(2, 2, 28, 28), KeypointSettings())
    np.testing.assert_allclose(centers, keypoints, atol=1.5)


def test_a_crop_pixel_shows_the_frame_pixel_that_it_maps_to():
    rows, columns = np.mgrid[:1080, :1920].astype(np.float32)
    frame, matrix = Pyramid(np.dstack([columns, rows])), np.array([[900.0, 0, 960], [0, 880, 540], [0, 0, 1]])
    for side in (40, 150, 500):
        view = warp_of_box(np.array([1400.0, 420, side]), matrix, NetworkSettings())
        np.testing.assert_allclose(
            frame.crop(view, 112)[30, 70], to_frame(view, np.array([[70.0, 30]]))[0][0], atol=0.15
        )
