"""Checking the poses that another estimator gives."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.conformal.source import PoseSource
from purse_ros.geometry import Pose
from purse_ros.geometry.poses import checked_poses

MAX_GIVEN_POSES = 256  # in a frame
_FARTHEST = 150  # diameters, at which an object spans a few pixels


def checked_given_poses(
    bundle: Bundle, source: PoseSource, poses: Mapping[str, Any] | None
) -> dict[str, Pose] | None:
    """By object, a batch of poses of the mesh's frame. Each value is one pose, or a batch, as the source gives it."""
    if (poses is not None) != bundle.is_external:
        raise ValueError(
            "this bundle finds nothing by itself. Give it another estimator's poses."
            if bundle.is_external
            else "this bundle finds its own poses. Make one for another estimator's with `purse adopt --external`."
        )
    if poses is None:
        return None
    models, checked = {model.name: model for model in bundle.objects}, {}
    for name, (rotations, translations) in poses.items():
        if name not in models:
            raise ValueError(f"the bundle has no object {name!r}. Choose among {', '.join(models)}.")
        is_single = np.shape(translations) == (3,)
        given = checked_poses(*(([rotations], [translations]) if is_single else (rotations, translations)))
        checked[name] = source.in_mesh_frame(name, given)
        distance = np.linalg.norm(checked[name].apply(models[name].center), axis=1).max(initial=0)
        if distance > _FARTHEST * models[name].diameter:
            raise ValueError(
                f"a pose of {name} is {distance:.0f} m away, so it may be in millimetres. Give metres."
            )
    if (count := sum(each.size for each in checked.values())) > MAX_GIVEN_POSES:
        raise ValueError(f"{count} poses are given for one frame, and the limit is {MAX_GIVEN_POSES}.")
    return checked
