"""Reading and writing folders in the format of the BOP benchmark, whose lengths are millimetres."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame, FrameLocation, Label
from purse_ros.geometry import Camera, Pose
from purse_ros.geometry.camera import checked_camera_matrix
from purse_ros.support.files import reading_json, write_json, write_whole
from purse_ros.support.pictures import read_picture

_REMEDY = "Correct it, or copy it again from the data set."
_RENDERED = ("pbr", "synt", "render", "blenderproc")  # BOP's names for splits that no camera took


class _Entry(NamedTuple):
    image: Path
    camera_matrix: np.ndarray
    labels: tuple[Label, ...] | None
    scene: int
    number: int


class BopFolder:
    """The frames of one split. `root` may also be the split's own folder, or one scene's."""

    def __init__(self, root: Path, split: str = "test", need_labels: bool = True) -> None:
        folder = root / split if (root / split).is_dir() else root
        scenes = sorted(path.parent for at in ("", "*/") for path in folder.glob(f"{at}scene_camera.json"))
        if not scenes:
            splits = sorted({path.parts[-3] for path in root.glob("*/*/scene_camera.json")})
            if splits:
                raise ValueError(f"{root} has no split {split!r}. Choose --split {' or '.join(splits)}.")
            raise ValueError(
                f"{root} is not a BOP folder or a bag: it has no {split}/*/scene_camera.json, and no .mcap, .db3 "
                "or .bag file. Check the path."
            )
        self._entries = [entry for scene in scenes for entry in _read_scene(scene, need_labels)]
        if not self._entries:
            raise ValueError(f"{folder} lists no frames. Check the path.")
        self.bop_ids = sorted({label.bop_id for entry in self._entries for label in entry.labels or ()})
        self.simulated = any(word in _RENDERED for word in scenes[0].resolve().parent.name.split("_"))
        self.path, self.left_out, self.positions = root, Counter[str](), list(range(len(self)))
        self.origins: list[dict[str, Any]] = [{"source": "BOP files"}]
        self.remarks: list[str] = []

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Frame]:
        return self.frames(self.positions)

    def frames(self, positions: Iterable[int]) -> Iterator[Frame]:
        for index in sorted(positions):
            path, matrix, labels, scene, number = self._entries[index]
            rgb = read_picture(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
            if rgb is None:
                raise ValueError(f"{path} is truncated or is not a picture. {_REMEDY}")
            yield Frame(
                rgb,
                Camera(matrix, rgb.shape[1], rgb.shape[0]),
                labels or (),
                frozenset() if labels is None else None,
                FrameLocation(str(self.path), index, scene, number),
            )


def write_scene(scene: Path, frames: Iterable[Frame]) -> None:
    """Write frames from an undistorted camera as one scene, such as `data/test/000001`."""
    cameras, labels = {}, {}
    for number, frame in enumerate(frames):
        if frame.camera.is_distorted:
            raise ValueError("a BOP folder holds no lens distortion. Undistort the frames first.")
        if frame.known is not None or any(any(label.error) for label in frame.labels):
            raise ValueError(
                "a BOP folder holds neither a label error nor an unknown pose. Write a bag instead."
            )
        write_whole(
            scene / "rgb" / f"{number:06}.png", cv2.imencode(".png", frame.rgb[..., ::-1])[1].tobytes()
        )
        cameras[number] = {"cam_K": frame.camera.matrix.ravel().tolist()}
        labels[number] = [
            {
                "obj_id": label.bop_id,
                "cam_R_m2c": label.pose[:3, :3].ravel().tolist(),
                "cam_t_m2c": (1000 * label.pose[:3, 3]).tolist(),
            }
            for label in frame.labels
        ]
    write_json(scene / "scene_gt.json", labels)
    write_json(scene / "scene_camera.json", cameras)


def _read_scene(scene: Path, need_labels: bool) -> Iterator[_Entry]:
    images = {
        int(path.stem): path
        for kind in ("gray", "rgb")
        for path in scene.glob(f"{kind}/*")
        if path.stem.isdecimal()
    }
    with reading_json(scene / "scene_camera.json", _REMEDY) as cameras:
        matrices = {
            int(key): checked_camera_matrix(np.reshape(value["cam_K"], (3, 3)))
            for key, value in cameras.items()
        }
    labelled = need_labels or (scene / "scene_gt.json").exists()
    labels = _read_labels(scene) if labelled else dict.fromkeys(matrices)
    scene_id = int(scene.name) if scene.name.isdecimal() else 0
    for number in sorted({*matrices, *labels}):
        for part, name in ((images, "rgb"), (matrices, "scene_camera.json"), (labels, "scene_gt.json")):
            if number not in part:
                raise ValueError(f"{scene / name} lacks frame {number}, which the scene lists. {_REMEDY}")
        yield _Entry(images[number], matrices[number], labels[number], scene_id, number)


def _read_labels(scene: Path) -> dict[int, tuple[Label, ...]]:
    shares: dict[tuple[int, int], float] = {}
    if (scene / "scene_gt_info.json").exists():
        with reading_json(scene / "scene_gt_info.json", _REMEDY) as info:
            shares = {
                (int(key), i): float(row["visib_fract"]) for key in info for i, row in enumerate(info[key])
            }
    with reading_json(scene / "scene_gt.json", _REMEDY) as truth:
        return {
            int(key): tuple(
                Label(int(row["obj_id"]), _read_pose(row, key), shares.get((int(key), i), np.nan))
                for i, row in enumerate(rows)
            )
            for key, rows in truth.items()
        }


def _read_pose(row: dict[str, Any], frame: str) -> np.ndarray:
    rotation = np.array(row["cam_R_m2c"], float).reshape(3, 3)
    translation = np.array(row["cam_t_m2c"], float).reshape(3) / 1000
    if not (np.abs(rotation @ rotation.T - np.eye(3)).max() < 0.1 and np.linalg.det(rotation) > 0):
        raise ValueError(f"cam_R_m2c in frame {frame} is not a rotation")
    if not 0.01 < np.linalg.norm(translation) < 1000:
        raise ValueError(
            f"cam_t_m2c in frame {frame} is {row['cam_t_m2c']}, which is implausible in millimetres"
        )
    # Published labels are only nearly orthonormal.
    return Pose(Rotation.from_matrix(rotation).as_matrix(), translation).as_matrix()
