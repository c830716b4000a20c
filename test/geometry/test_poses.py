import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.geometry.poses import quaternions_of


def test_quaternions_are_scipys_also_at_half_turns():
    rotations = np.concatenate([Rotation.random(200, 0).as_matrix(), Rotation.create_group("O").as_matrix()])
    products = (quaternions_of(rotations) * Rotation.from_matrix(rotations).as_quat()).sum(axis=1)
    np.testing.assert_allclose(abs(products), 1, atol=1e-14)
    assert quaternions_of(np.eye(3)).tolist() == [0, 0, 0, 1]
    assert quaternions_of(rotations[:0]).shape == (0, 4)
