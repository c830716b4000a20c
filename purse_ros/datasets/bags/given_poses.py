"""Another estimator's poses at a bag's frames."""

from collections import defaultdict

import numpy as np

from purse_ros.datasets.bags.index import POSES, TF, BagIndex
from purse_ros.datasets.bags.storage import Storage
from purse_ros.datasets.given_poses import SAME_STAMP, Origin, by_object
from purse_ros.geometry import Pose

_KINDS = (
    *(kind for kind in POSES if "TransformStamped" not in kind),
    "vision_msgs/msg/Detection3DArray",
    "vision_msgs/msg/Detection2DArray",
)


def given_poses(
    storage: Storage, index: BagIndex, origin: Origin, max_gap: float
) -> dict[int, dict[str, Pose]]:
    """In the camera's frame, by the position of each frame that the source answered. Nothing is interpolated."""
    if origin.file:
        raise ValueError(
            "a results file goes with a BOP folder. For a bag, give --poses a topic or tf:FRAME."
        )
    topics = (
        storage.topics_of(*TF)
        if origin.frames
        else [storage.choose(_KINDS, origin.topic, "--poses (or tf:FRAME)")]
    )
    order, found, gaps = index.stamps.argsort(), defaultdict(list), []
    for _, _, body in storage.messages(topics, index.window):
        for each in origin.read(body):
            after = np.searchsorted(index.stamps, each.stamp, sorter=order)
            nearest = min(
                order[max(0, after - 1) : after + 1], key=lambda n: abs(index.stamps[n] - each.stamp)
            )
            gaps.append(abs(index.stamps[nearest] - each.stamp))
            if each.stamp and gaps[-1] <= SAME_STAMP:
                found[int(nearest)].append(each)
    if not gaps:
        raise ValueError(f"it has no pose from {origin.name}. Check --poses.")
    if found and origin.passed_over and not any(each.name for own in found.values() for each in own):
        raise ValueError(f"{origin.name} has no pose of the bundle's objects: {origin.class_advice}.")
    if not found:
        raise ValueError(
            f"the poses of {origin.name} are stamped a median {np.median(gaps) / 1e9:.3g} s from the nearest image. "
            "Have their source copy the stamp of the image that each was made from."
        )
    parents = {each.frame_id for own in found.values() for each in own} - {"", *index.frame_ids}
    views = {parent: index.tree.poses(parent, index.frame_id, index.stamps, max_gap) for parent in parents}
    return {
        position: by_object(
            (
                each.name,
                views[each.frame_id].at(position) @ each.pose if each.frame_id in views else each.pose,
            )
            for each in own
            if each.name
        )
        for position, own in found.items()
        if all(views[each.frame_id].at(position).is_known for each in own if each.frame_id in views)
    }
