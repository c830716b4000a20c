"""Another estimator's poses, in a results file of the BOP benchmark."""

import csv
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from purse_ros.datasets.bop import read_pose
from purse_ros.datasets.given_poses import by_object
from purse_ros.geometry import Pose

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


def write_results(path: Path, batches: Iterable[Pose], bop_id: int = 1) -> Path:
    """One object's poses in scene 1, with a batch for each image."""
    rows = [
        f"1,{image},{bop_id},1.0,{' '.join(map(str, rotation.ravel()))},{' '.join(map(str, 1000 * translation))},-1\n"
        for image, batch in enumerate(batches)
        for rotation, translation in batch.unstack()
    ]
    path.write_text("".join(["scene_id,im_id,obj_id,score,R,t,time\n", *rows]))
    return path
