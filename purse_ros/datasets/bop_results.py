"""An estimator's poses, in a results file of the BOP benchmark."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from purse_ros.datasets.bop import read_pose
from purse_ros.datasets.given_poses import by_object
from purse_ros.geometry import Pose
from purse_ros.support.files import write_whole

_COLUMNS = ("scene_id", "im_id", "obj_id", "R", "t")
_MOST_BYTES = 200_000_000


def read_results(path: Path, objects: Mapping[str, int]) -> dict[tuple[int, int], dict[str, Pose]]:
    """By scene and image, and then by object. Rows of other objects are passed over."""
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{path} is over the limit of {_MOST_BYTES // 10**6} MB. Split it by scene.")
    names, found = {number: name for name, number in objects.items()}, defaultdict(list)
    with path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = csv.reader(file)
        try:
            heading = [each.strip() for each in next(rows, [])]
            if not set(_COLUMNS) <= set(heading):
                raise ValueError(f"it must name the columns {','.join(_COLUMNS)}, with commas between")
            for row in filter(lambda cells: "".join(cells).strip(), rows):
                scene, image, number, rotation, translation = (row[heading.index(name)] for name in _COLUMNS)
                if name := names.get(int(number)):
                    found[int(scene), int(image)].append(
                        (name, Pose.from_matrix(read_pose(rotation.split(), translation.split(), "the pose")))
                    )
        except (ValueError, IndexError, csv.Error) as error:
            raise ValueError(
                f"{path}, line {max(rows.line_num, 1)}, is not a BOP result: {error}."
            ) from error
    return {key: by_object(poses) for key, poses in found.items()}


def write_result_rows(path: Path, results: Iterable[tuple[tuple[int, int, int], float, Pose]]) -> None:
    """Each result is the ids of its scene, image and object, its score and its pose."""
    rows = []
    for ids, score, pose in results:
        parts = [score], pose.rotation.ravel(), 1000 * pose.translation
        rows.append((*ids, *(" ".join(f"{value:.9g}" for value in part) for part in parts), -1))
    lines = ["scene_id,im_id,obj_id,score,R,t,time", *(",".join(map(str, row)) for row in sorted(rows))]
    write_whole(path, "\n".join(lines).encode() + b"\n")


def write_results(path: Path, batches: Iterable[Pose]) -> Path:
    """The poses of object 1 in scene 1, with a batch for each image."""
    write_result_rows(
        path, (((1, image, 1), 1.0, pose) for image, batch in enumerate(batches) for pose in batch.unstack())
    )
    return path
