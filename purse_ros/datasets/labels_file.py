"""The file that `purse label` writes beside a bag. `docs/labelling.md` describes it."""

import json
import math
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.conformal.scores import LabelError
from purse_ros.geometry import Pose
from purse_ros.support.files import reading_json, write_whole

FORMAT_VERSION = 1
_REMEDY = "Correct it, or run `purse label` again."


def labels_path(bag: Path) -> Path:
    whole = bag.absolute() if bag.name not in ("", "..") else bag.resolve()
    return whole.with_name(f"{whole.name}.labels.json")


@dataclass(frozen=True)
class StillObject:
    """An object that stands still in the scene."""

    bop_id: int
    pose: Pose | None  # into the scene's frame; None if it is declared absent
    error: LabelError
    origin: dict[str, Any]  # how the pose was found, and its residual


@dataclass(frozen=True)
class Labels:
    images: str  # tells the bag's images from any others
    confirmed: bool
    objects: dict[str, StillObject]
    scene_poses: dict[int, Pose]  # by frame number: from the scene's frame into the camera's

    def save(self, path: Path) -> None:
        objects = {
            name: {
                "bop_id": each.bop_id,
                "pose": None if each.pose is None else each.pose.as_xyz_xyzw().tolist(),
                "error_degrees": round(math.degrees(each.error.angle), 6),
                "error_metres": each.error.distance,
                "origin": each.origin,
            }
            for name, each in self.objects.items()
        }
        content = {
            "format_version": FORMAT_VERSION,
            **vars(self),
            "objects": objects,
            "scene_poses": {number: pose.as_xyz_xyzw().tolist() for number, pose in self.scene_poses.items()},
        }
        write_whole(path, json.dumps(content, indent=1, allow_nan=False).encode() + b"\n")

    @classmethod
    def load(cls, path: Path) -> "Labels":
        with reading_json(path, _REMEDY) as content:
            if content["format_version"] != FORMAT_VERSION:
                raise ValueError(f"its format is {content['format_version']!r}, not {FORMAT_VERSION}")
            if not isinstance(content["confirmed"], bool):
                raise ValueError("confirmed must be true or false, without quotes")
            objects = {name: _read_object(name, each) for name, each in content["objects"].items()}
            poses = {int(key): _read_pose(row, f"frame {key}") for key, row in content["scene_poses"].items()}
            return cls(content["images"], content["confirmed"], objects, poses)


def _read_object(name: str, facts: dict[str, Any]) -> StillObject:
    degrees, metres = float(facts["error_degrees"]), float(facts["error_metres"])
    if not (0 <= degrees <= 180 and 0 <= metres <= 1):
        raise ValueError(
            f"{name}'s error must be 0 to 180 degrees and 0 to 1 metre, not {degrees} and {metres}"
        )
    pose = None if facts["pose"] is None else _read_pose(facts["pose"], name)
    return StillObject(
        int(facts["bop_id"]), pose, LabelError(math.radians(degrees), metres), dict(facts["origin"])
    )


def _read_pose(row: list[float], owner: str) -> Pose:
    if np.shape(row) != (7,) or not (pose := Pose.from_xyz_xyzw(row)).is_known:
        raise ValueError(
            f"the pose of {owner} must be x, y, z and a unit quaternion qx, qy, qz, qw, not {row}"
        )
    return pose
