"""Reading and writing folders in the format of the BOP benchmark, whose lengths are millimetres."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from purse_ros.datasets.frame import Frame, FrameLocation, Label
from purse_ros.depth_images import as_millimetres
from purse_ros.geometry import Camera, Pose, nearest_rotation
from purse_ros.geometry.camera import checked_camera_matrix
from purse_ros.support.files import reading_json, write_json, write_whole
from purse_ros.support.pictures import MAX_DEPTH_PIXELS, check_picture_size, read_picture, read_samples

_REMEDY = "Correct it, or copy it again from the data set."
_CAMERAS = "scene_camera*.json"  # With several sensors, each has its own files, as in scene_camera_cam1.json.
_RENDERED = ("pbr", "synt", "render", "blenderproc")  # BOP's names for splits that no camera took


class _Entry(NamedTuple):
    image: Path
    camera_matrix: np.ndarray
    labels: tuple[Label, ...] | None
    scene: int
    number: int
    depth: Path | None
    depth_scale: float  # millimetres for each step of the depth image
    camera_pose: np.ndarray | None
    simulated: bool


class BopFolder:
    """The frames of one split, from one sensor. `root` may also be the split's own folder, or one scene's."""

    def __init__(
        self, root: Path, split: str = "test", need_labels: bool = True, sensor: str = "", depth: bool = False
    ) -> None:
        self._depth = depth
        self.given: dict[tuple[int, int], dict[str, Pose]] | None = (
            None  # another estimator's, by scene and image
        )
        folder = root / split if (root / split).is_dir() else root
        cameras = [path for at in ("", "*/") for path in folder.glob(at + _CAMERAS)]
        if not cameras:
            if splits := splits_in(root):
                raise ValueError(f"{root} has no split {split!r}. Choose --split {' or '.join(splits)}.")
            raise ValueError(
                f"{root} is not a BOP folder or a bag: it has no {split}/*/scene_camera.json, and no .mcap, .db3 "
                "or .bag file. Check the path."
            )
        suffix, scenes = _sensor_suffix(folder, cameras, sensor), sorted({path.parent for path in cameras})
        self._entries = [entry for scene in scenes for entry in _read_scene(scene, suffix, need_labels)]
        if not self._entries:
            raise ValueError(f"{folder} lists no frames. Check the path.")
        for entry in self._entries:
            with suppress(OSError):  # A damaged picture is named when it is read.
                check_picture_size(entry.image)
        self._targets = _read_targets(scenes[0].resolve().parent)
        self.bop_ids = sorted({label.bop_id for entry in self._entries for label in entry.labels or ()})
        self.simulated = any(word in _RENDERED for word in scenes[0].resolve().parent.name.split("_"))
        self.simulated |= any(entry.simulated for entry in self._entries)
        if depth and not any(entry.depth for entry in self._entries):
            raise ValueError(f"{scenes[0]} has no images in depth{suffix}/. Add them, or drop --depth.")
        self.path, self.left_out, self.positions = root, Counter[str](), list(range(len(self)))
        self.origins: list[dict[str, Any]] = [{"source": "BOP files"}]
        self.remarks = [f"Its frames are those of the sensor {suffix[1:]}."] if suffix else []

    @property
    def ids(self) -> set[tuple[int, int]]:
        """Each frame's scene and image."""
        return {(entry.scene, entry.number) for entry in self._entries}

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Frame]:
        return self.frames(self.positions)

    def frames(self, positions: Iterable[int]) -> Iterator[Frame]:
        for index in sorted(positions):
            entry = self._entries[index]
            path, matrix, labels, scene, number = entry[:5]
            rgb = read_picture(path, cv2.IMREAD_COLOR | cv2.IMREAD_IGNORE_ORIENTATION)
            if rgb is None:
                raise ValueError(f"{path} is truncated or is not a picture. {_REMEDY}")
            yield Frame(
                rgb,
                Camera(matrix, rgb.shape[1], rgb.shape[0]),
                labels or (),
                frozenset() if labels is None else None,
                FrameLocation(str(self.path), index, scene, number),
                _read_depth(entry.depth, entry.depth_scale) if self._depth and entry.depth else None,
                entry.camera_pose,
                None if self.given is None else self.given.get((scene, number), {}),
                None if self._targets is None else self._targets.get((scene, number), {}),
            )


def splits_in(root: Path) -> list[str]:
    return sorted({path.parts[-3] for path in root.glob(f"*/*/{_CAMERAS}")})


def write_scene(scene: Path, frames: Iterable[Frame], simulated: bool = False) -> None:
    """Write frames from an undistorted camera as one scene, such as `data/test/000001`."""
    cameras: dict[int, dict[str, Any]] = {}
    labels, shares = {}, {}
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
        if simulated:
            cameras[number]["simulated"] = True
        if frame.camera_pose is not None:
            cameras[number] |= _pose_keys(np.linalg.inv(frame.camera_pose), "w2c")
        if frame.depth is not None:
            png = cv2.imencode(".png", as_millimetres(frame.depth))[1].tobytes()
            write_whole(scene / "depth" / f"{number:06}.png", png)
            cameras[number]["depth_scale"] = 1.0
        labels[number] = [{"obj_id": label.bop_id, **_pose_keys(label.pose, "m2c")} for label in frame.labels]
        if not np.isnan([label.visible_share for label in frame.labels]).any():
            shares[number] = [{"visib_fract": label.visible_share} for label in frame.labels]
    if any(shares.values()):
        write_json(scene / "scene_gt_info.json", shares)
    write_json(scene / "scene_gt.json", labels)
    write_json(scene / "scene_camera.json", cameras)


def _pose_keys(pose: np.ndarray, ending: str) -> dict[str, list[float]]:
    return {
        f"cam_R_{ending}": pose[:3, :3].ravel().tolist(),
        f"cam_t_{ending}": (1000 * pose[:3, 3]).tolist(),
    }


def _read_depth(path: Path, scale: float) -> np.ndarray:
    steps = read_samples(path, cv2.IMREAD_UNCHANGED, MAX_DEPTH_PIXELS)
    if steps is None or steps.ndim != 2 or steps.dtype == np.uint8:
        raise ValueError(f"{path} is truncated, or is not a depth image of one 16-bit channel. {_REMEDY}")
    return steps.astype(np.float32) * np.float32(scale / 1000)


def _sensor_suffix(folder: Path, cameras: list[Path], sensor: str) -> str:
    """How the sensor's file names end. Without a name, it is the sensor of plain names, or else the only one."""
    suffixes = sorted({path.stem.removeprefix("scene_camera") for path in cameras})
    wanted = f"_{sensor}" if sensor else suffixes[0] if len(suffixes) == 1 else ""
    if wanted not in suffixes:
        fault = f"no sensor {sensor!r}" if sensor else "several sensors"
        names = " or ".join(suffix[1:] for suffix in suffixes if suffix)
        raise ValueError(f"{folder} has {fault}. {f'Choose --sensor {names}' if names else 'Drop --sensor'}.")
    return wanted


def _read_scene(scene: Path, suffix: str, need_labels: bool) -> Iterator[_Entry]:
    def numbered(kind: str) -> dict[int, Path]:
        return {
            int(path.stem): path for path in (scene / f"{kind}{suffix}").glob("*") if path.stem.isdecimal()
        }

    images, depths = numbered("gray") | numbered("rgb"), numbered("depth")
    camera_file, truth_file = scene / f"scene_camera{suffix}.json", scene / f"scene_gt{suffix}.json"
    with reading_json(camera_file, _REMEDY) as cameras:
        matrices = {
            int(key): checked_camera_matrix(np.reshape(value["cam_K"], (3, 3)))
            for key, value in cameras.items()
        }
        extras = {
            int(key): (float(value.get("depth_scale", 1)), _camera_pose(value), bool(value.get("simulated")))
            for key, value in cameras.items()
        }
    labelled, info_file = need_labels or truth_file.exists(), scene / f"scene_gt_info{suffix}.json"
    labels = _read_labels(truth_file, info_file) if labelled else dict.fromkeys(matrices)
    scene_id = int(scene.name) if scene.name.isdecimal() else 0
    for number in sorted({*matrices, *labels}):
        for part, path in ((images, scene / f"rgb{suffix}"), (matrices, camera_file), (labels, truth_file)):
            if number not in part:
                raise ValueError(f"{path} lacks frame {number}, which the scene lists. {_REMEDY}")
        yield _Entry(
            images[number],
            matrices[number],
            labels[number],
            scene_id,
            number,
            depths.get(number),
            *extras[number],
        )


def _read_targets(split: Path) -> dict[tuple[int, int], dict[int, int]] | None:
    """By scene, image and object, how many instances the benchmark scores. Only test splits have such a list."""
    path, targets = split.parent / "test_targets_bop19.json", dict[tuple[int, int], dict[int, int]]()
    if not (split.name.startswith("test") and path.exists()):
        return None
    with reading_json(path, _REMEDY) as rows:
        for row in rows:
            scene, image, bop_id, count = (
                int(row[key]) for key in ("scene_id", "im_id", "obj_id", "inst_count")
            )
            targets.setdefault((scene, image), {})[bop_id] = count
    return targets


def _camera_pose(facts: dict[str, Any]) -> np.ndarray | None:
    if not {"cam_R_w2c", "cam_t_w2c"} <= facts.keys():
        return None
    rotation = nearest_rotation(np.reshape(facts["cam_R_w2c"], (3, 3)))
    return Pose(rotation, np.reshape(facts["cam_t_w2c"], 3) / 1000).inverse().as_matrix()


def _read_labels(truth_file: Path, info_file: Path) -> dict[int, tuple[Label, ...]]:
    shares: dict[tuple[int, int], float] = {}
    if info_file.exists():
        with reading_json(info_file, _REMEDY) as info:
            shares = {
                (int(key), i): float(row["visib_fract"]) for key in info for i, row in enumerate(info[key])
            }
    with reading_json(truth_file, _REMEDY) as truth:
        return {
            int(key): tuple(
                Label(
                    int(row["obj_id"]),
                    read_pose(row["cam_R_m2c"], row["cam_t_m2c"], f"a label in frame {key}"),
                    shares.get((int(key), i), np.nan),
                )
                for i, row in enumerate(rows)
            )
            for key, rows in truth.items()
        }


def read_pose(cam_r: ArrayLike, cam_t: ArrayLike, what: str) -> np.ndarray:
    """(4,4) in metres, from BOP's nine numbers and its three in millimetres."""
    rotation, translation = np.array(cam_r, float).reshape(3, 3), np.array(cam_t, float).reshape(3) / 1000
    if not (np.abs(rotation @ rotation.T - np.eye(3)).max() < 0.1 and np.linalg.det(rotation) > 0):
        raise ValueError(f"the R of {what} is not a rotation")
    if not 0.01 < np.linalg.norm(translation) < 1000:
        raise ValueError(
            f"the t of {what} is {np.ravel(cam_t).tolist()}, which is implausible in millimetres"
        )
    # Published labels are only nearly orthonormal.
    return Pose(Rotation.from_matrix(rotation).as_matrix(), translation).as_matrix()
