"""The keypoints that a user's own network was trained on."""

import re
from pathlib import Path

import numpy as np

from purse_ros.objects.mesh import Mesh
from purse_ros.training.mesh_files import METRES_PER_UNIT

_FEWEST, _MOST, _MAX_BYTES = 4, 256, 10**6
# A spreadsheet's errors, such as #N/A, #REF!, #DIV/0!, #NV or ####, stand for numbers and are no comments.
_ERROR = r"(?:N/[AD]|NV|[A-ZÀ-ÞА-Я¡¿][\w/]*[!?])(?!\w)|#+\"?\s*[,;\t]"
_COMMENT = re.compile(rf"(?<!#)#(?!{_ERROR}).*")


def read_keypoints(path: Path, units: str, mesh: Mesh) -> np.ndarray:
    """(K,3) metres, from lines of x y z. Commas, semicolons, a header of x y z and # comments may be there."""
    if path.stat().st_size > _MAX_BYTES:
        raise ValueError(
            f"{path} is over {_MAX_BYTES:,} bytes. Give a text file with a line of x y z for each keypoint."
        )
    rows = []
    for number, line in enumerate(path.read_text("utf-8-sig", "replace").splitlines(), 1):
        fields = _COMMENT.sub("", line).translate(str.maketrans(',;"', "   ")).lower().split()
        if fields and fields != ["x", "y", "z"]:
            try:
                x, y, z = np.asarray_chkfinite(fields, float)
            except ValueError:
                raise ValueError(
                    f"line {number} of {path} is {line[:60]!r}. Write just x y z, with decimal points, in UTF-8."
                ) from None
            rows.append((x, y, z))
    if not _FEWEST <= len(rows) <= _MOST:
        raise ValueError(f"{path} has {len(rows)} keypoints. Give {_FEWEST} to {_MOST}.")
    points = np.array(rows) * METRES_PER_UNIT[units]
    reach = np.linalg.norm(points - mesh.bounds.mean(axis=0), axis=1).max()
    if not (reach < mesh.diagonal and np.linalg.norm(np.ptp(points, axis=0)) > 0.15 * mesh.diagonal):
        raise ValueError(
            f"the keypoints in {path} do not lie around the mesh, whose box is "
            f"{mesh.diagonal / METRES_PER_UNIT[units]:.3g} {units} corner to corner. Use its frame and units."
        )
    if np.linalg.svd(points - points.mean(axis=0), compute_uv=False)[1] < 0.01 * mesh.diagonal:
        raise ValueError(f"the keypoints in {path} lie on one line, which fixes no pose. Add others.")
    return points
