"""A printed ChArUco board, which tells the camera's motion."""

import io
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

import cv2
import numpy as np
import PIL.Image

from purse_ros.datasets.frame import Frame
from purse_ros.geometry.camera import project
from purse_ros.geometry.pnp import PoseFit, fit_pose
from purse_ros.support.files import write_whole

_LEAST_CORNERS = 8
_LEAST_NOISE, _MOST_NOISE = 0.1, 1.5  # pixels
_MOST_TILT_DEVIATION = np.radians(0.4)
_PRINTED_SQUARE, _PRINTED_MARGIN = 280, 0.2  # pixels; of a square


@dataclass(frozen=True)
class Board:
    columns: int
    rows: int
    square: float  # metres
    marker: float
    dictionary: str = "5X5_250"
    legacy: bool = False  # OpenCV before 4.6 began a board of even height with a white square.

    def __post_init__(self) -> None:
        if not 0 < self.marker < self.square:
            raise ValueError("the board's marker must be smaller than its square. Give both in metres.")
        if not hasattr(cv2.aruco, f"DICT_{self.dictionary}"):
            names = sorted(name[5:] for name in dir(cv2.aruco) if name.startswith("DICT_") and name.isupper())
            raise ValueError(f"there is no dictionary {self.dictionary!r}. Choose one of {', '.join(names)}.")
        if not 4 <= min(self.columns, self.rows) <= max(self.columns, self.rows) <= 40:
            raise ValueError("a board needs 4 to 40 squares a side. Count the squares, not the corners.")
        if self.columns * self.rows // 2 > len(self._pattern.getDictionary().bytesList):
            raise ValueError(
                f"the dictionary {self.dictionary} has too few markers for that board. Choose another."
            )

    @cached_property
    def _pattern(self) -> cv2.aruco.CharucoBoard:
        markers = cv2.aruco.getPredefinedDictionary(getattr(cv2.aruco, f"DICT_{self.dictionary}"))
        pattern = cv2.aruco.CharucoBoard((self.columns, self.rows), self.square, self.marker, markers)
        pattern.setLegacyPattern(self.legacy)
        return pattern

    @property
    def center(self) -> np.ndarray:
        return np.array([self.columns, self.rows, 0]) * self.square / 2

    def picture(self, square: int) -> np.ndarray:
        """Grey, at `square` pixels a square. The board's frame has x rightwards and y downwards from its top left."""
        return self._pattern.generateImage((self.columns * square, self.rows * square))

    def save_pdf(self, path: Path) -> None:
        page, pdf = (
            np.pad(
                self.picture(_PRINTED_SQUARE), int(_PRINTED_MARGIN * _PRINTED_SQUARE), constant_values=255
            ),
            io.BytesIO(),
        )
        PIL.Image.fromarray(page > 127).save(pdf, "PDF", resolution=_PRINTED_SQUARE * 0.0254 / self.square)
        write_whole(path, pdf.getvalue())

    def locate(self, frame: Frame) -> PoseFit | None:
        """The pose, with the covariance at `center` and the misfit in pixels. None unless it is pinned down."""
        camera = frame.camera
        grey = cv2.cvtColor(camera.undistort(frame.rgb), cv2.COLOR_RGB2GRAY)
        if not (corners := self._detect(grey)):
            return None
        points, pixels = corners[0], corners[1] - self._corner_offset()
        if not (fit := fit_pose(points, pixels, np.tile(np.eye(2), (len(points), 1, 1)), camera.matrix)):
            return None
        errors = project(points, *fit.pose, camera.matrix) - pixels
        noise = float(np.sqrt((errors**2).sum() / (errors.size - 6)))
        carry = lever(fit.pose.rotation @ (self.center - points.mean(axis=0)))
        covariance = max(noise, _LEAST_NOISE) ** 2 * carry @ fit.covariance @ carry.T
        if noise > _MOST_NOISE or covariance[:3, :3].trace() > _MOST_TILT_DEVIATION**2:
            return None
        return PoseFit(fit.pose.shifted(camera.position), covariance, noise)

    def _detect(self, grey: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
        """The corners on the board (N,3), and where OpenCV finds them (N,2). None if they are too few."""
        pixels, ids, _, _ = cv2.aruco.CharucoDetector(self._pattern).detectBoard(grey)
        if ids is None or len(ids) < _LEAST_CORNERS or self._pattern.checkCharucoCornersCollinear(ids):
            return None
        points = np.array(self._pattern.getChessboardCorners(), float)[ids.ravel().astype(int)]
        return points, pixels.reshape(-1, 2).astype(float)

    @staticmethod
    @cache
    def _corner_offset() -> float:
        """How far this OpenCV puts corners right of and below the truth: half a pixel in 4.11, and none in 5.

        It is measured on a drawn board, whose corners lie exactly between pixels.
        """
        board, square = Board(5, 5, 1.0, 0.75), 56
        corners = board._detect(np.pad(board.picture(square), square, constant_values=255))
        assert corners
        points, pixels = corners
        truth = (points[:, :2] + 1) * square - 0.5
        return round(2 * float(np.median(pixels - truth))) / 2


def lever(arm: np.ndarray) -> np.ndarray:
    """(6,6): from a small turn and shift at one point of a body, to those at the point `arm` away."""
    carry = np.eye(6)
    carry[3:, :3] = np.cross(np.eye(3), arm).T
    return carry
