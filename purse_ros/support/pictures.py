"""Reading, saving, embedding and captioning RGB pictures."""

import base64
import warnings
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
import PIL.Image

from purse_ros.support.files import write_whole

MAX_PIXELS, MAX_DEPTH_PIXELS = 64_000_000, 16_000_000
PANEL_SIDE = 300  # pixels
TRUTH_COLOR = (90, 255, 90)


def check_picture_size(file: Path | BinaryIO, limit: int = MAX_PIXELS) -> None:
    """By its header alone, since a small file can unpack to gigabytes. It raises OSError for what is no picture."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", PIL.Image.DecompressionBombWarning)
            with PIL.Image.open(file) as picture:
                is_too_large = picture.width * picture.height > limit
    except PIL.Image.DecompressionBombError:
        is_too_large = True
    if is_too_large:
        name = file if isinstance(file, Path) else "a picture"
        raise ValueError(f"{name} is over the limit of {limit:,} pixels. Shrink it.")


def read_picture(path: Path, flags: int = cv2.IMREAD_COLOR) -> np.ndarray | None:
    """As RGB, or `None` if it is truncated or is no picture."""
    bgr = read_samples(path, flags)
    return None if bgr is None else cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)


def read_samples(path: Path, flags: int, limit: int = MAX_PIXELS) -> np.ndarray | None:
    """As OpenCV reads them, or `None`."""
    try:
        check_picture_size(path, limit)
    except OSError:
        return None
    return cv2.imread(str(path), flags)


def save_sheet(path: Path, panels: list[np.ndarray]) -> None:
    write_whole(path, cv2.imencode(".png", np.hstack(panels)[..., ::-1])[1].tobytes())


def data_url(rgb: np.ndarray, quality: int = 95) -> str:
    jpeg = cv2.imencode(".jpg", rgb[..., ::-1], [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    return f"data:image/jpeg;base64,{base64.b64encode(jpeg.tobytes()).decode()}"


def close_up(pixels: np.ndarray, margin: float) -> np.ndarray:
    """The map (3,3) from a picture to a panel that frames these of its pixels (N,2)."""
    (x, y), side = (pixels.min(axis=0) + pixels.max(axis=0)) / 2, np.ptp(pixels, axis=0).max()
    zoom = PANEL_SIDE / (margin * side)
    return np.array([[zoom, 0, PANEL_SIDE / 2 - zoom * x], [0, zoom, PANEL_SIDE / 2 - zoom * y], [0, 0, 1]])


def captioned(image: np.ndarray, text: str) -> np.ndarray:
    framed = cv2.copyMakeBorder(image, 26, 2, 2, 2, cv2.BORDER_CONSTANT, value=(25, 25, 25))
    return cv2.putText(framed, text, (6, 18), cv2.FONT_HERSHEY_SIMPLEX, 0.5, (255, 255, 255), 1, cv2.LINE_AA)
