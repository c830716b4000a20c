"""A recording of a still scene: the camera's motion through it, and the objects that stand in it."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from purse_ros.conformal.scores import LabelError
from purse_ros.datasets.bags.bag import Bag
from purse_ros.datasets.contact_sheet import evenly_spaced
from purse_ros.datasets.frame import Frame
from purse_ros.datasets.labels_file import StillObject
from purse_ros.geometry import Pose
from purse_ros.labelling.board import Board, lever
from purse_ros.labelling.multi_view import Solution
from purse_ros.objects.model import ObjectModel
from purse_ros.support.progress import progress

# No residual shows a misprinted board, or a poor calibration of the lens or the arm.
_LEAST_ERROR = LabelError(float(np.radians(1)), 0.002)


class StillRecording:
    """The scene's frame is the board's, or else the fixed frame that the bag was opened with."""

    def __init__(self, bag: Bag, board: Board | None, fixed_frame: str) -> None:
        self._bag, self._board, self._numbers = bag, board, bag.index.numbers.tolist()
        self._motion: dict[str, Any] = {"motion": fixed_frame}
        if board:
            self._fits = {
                f.location.image: fit for f in progress(bag, "board", "frame") if (fit := board.locate(f))
            }
            self.poses = {number: fit.pose for number, fit in self._fits.items()}
        else:
            pairs = zip(self._numbers, bag.scene_poses.unstack(), strict=True)
            self.poses = {number: pose for number, pose in pairs if pose.is_known}
        if not self.poses:
            raise ValueError(
                f"{bag.path}: the board is not seen well in any frame. Check --board (columns first), --dictionary "
                "and --legacy-board, and look at it from closer and aslant."
                if board
                else f"{bag.path}: {fixed_frame} has no pose close in time to any image. Check the clocks."
            )
        if board:
            residual = float(np.median([fit.misfit for fit in self._fits.values()]))
            name = f"a {board.columns}x{board.rows} ChArUco board of {board.square:g} m squares"
            self._motion = {"motion": name, "board_residual_pixels": round(residual, 3)}

    def views(self, numbers: list[int]) -> Iterator[tuple[Frame, Pose]]:
        """Frames by their numbers, each with the scene's pose in it."""
        for number in set(numbers).difference(self.poses):
            raise ValueError(
                f"the camera's pose is not known in frame {number}. Mark frames that --page shows."
            )
        for frame in self._bag.frames(np.searchsorted(self._numbers, numbers).tolist()):
            yield frame, self.poses[frame.location.image]

    def some(self, count: int) -> Iterator[tuple[Frame, Pose]]:
        usable = [
            n for place, n in enumerate(self._numbers) if n in self.poses and self._bag.has_given(place)
        ]
        return self.views(evenly_spaced(usable, count))

    def still_object(
        self, model: ObjectModel, solution: Solution, method: str, stated: LabelError | None
    ) -> StillObject:
        found = np.add(solution.error, self._board_error(solution.pose.apply(model.center)))
        origin = {
            **self._motion,
            "pose": method,
            "views": solution.views,
            "residual_pixels": round(solution.residual, 3),
            "estimated_degrees": round(float(np.degrees(found[0])), 3),
            "estimated_metres": round(float(found[1]), 5),
            "stated": stated is not None,
        }
        error = LabelError(*np.maximum(found, stated or _LEAST_ERROR).tolist())
        return StillObject(model.bop_id, solution.pose, error, origin)

    def _board_error(self, place: np.ndarray) -> np.ndarray:
        """Twice the deviation of the turn, and of the shift at `place`, at the frames' 95th percentile."""
        if not self._board:
            return np.zeros(2)
        variances = []
        for fit in self._fits.values():
            carry = lever(fit.pose.rotation @ (place - self._board.center))
            variances.append((carry @ fit.covariance @ carry.T).diagonal().reshape(2, 3).sum(axis=1))
        return 2 * np.sqrt(np.quantile(variances, 0.95, axis=0))
