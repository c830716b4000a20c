"""The materials, textures and buffers that a mesh file names."""

from contextlib import suppress
from io import BytesIO
from pathlib import Path

import numpy as np
import PIL.Image

from purse_ros.objects.mesh import TEXTURE_SIZE
from purse_ros.support.pictures import MAX_PIXELS, check_picture_size
from purse_ros.training.formats.contents import MeshFileError
from purse_ros.training.package_paths import resolve_package

MAX_FILE_BYTES = 500_000_000
_USUAL_FOLDERS = (".", "textures", "materials/textures", "../textures", "../materials/textures")


def find_linked(folder: Path, name: str) -> Path | None:
    """The file at `name`, as seen from `folder`, or else one of that name in the usual folders.

    Exporters write their own machine's paths, often with backslashes or in another case.
    """
    written = Path(name.strip('"').removeprefix("file://").replace("\\", "/"))
    with suppress(ValueError):  # A package that is not sourced may still have the file near the mesh.
        written = resolve_package(written)
    candidates = [folder / written, *(folder / usual / written.name for usual in _USUAL_FOLDERS)]
    return next((path for path in map(_in_any_case, candidates) if path.is_file()), None)


def read_linked(folder: Path, name: str) -> bytes:
    path = find_linked(folder, name)
    if path is None:
        raise MeshFileError(f"needs {name}, which is not beside it. Copy that file there.")
    if path.stat().st_size > MAX_FILE_BYTES:
        raise MeshFileError(f"needs {path}, which is over {MAX_FILE_BYTES // 10**6} MB. Shrink it.")
    return path.read_bytes()


def read_texture(folder: Path, name: str) -> np.ndarray:
    return decode_texture(read_linked(folder, name), name)


def decode_texture(data: bytes, name: str) -> np.ndarray:
    """(TEXTURE_SIZE,TEXTURE_SIZE,3) RGB."""
    try:
        check_picture_size(BytesIO(data))
        picture: PIL.Image.Image = PIL.Image.open(BytesIO(data))
        if picture.mode.startswith("I"):  # Pillow would clip 16-bit greys to white.
            picture = PIL.Image.fromarray((np.array(picture) >> 8).astype(np.uint8))
        return np.array(picture.convert("RGB").resize((TEXTURE_SIZE, TEXTURE_SIZE)))
    except OSError as error:
        raise MeshFileError(
            f"needs the texture {name}, which is truncated or is no picture. "
            "If it is a Git LFS pointer, run `git lfs pull`. Otherwise save it again as PNG or JPEG."
        ) from error
    except ValueError as error:
        raise MeshFileError(
            f"needs the texture {name}, which is over the limit of {MAX_PIXELS:,} pixels. Shrink it."
        ) from error


def _in_any_case(path: Path) -> Path:
    """The path as it is spelt on disk, if it is there in another case."""
    if path.exists() or path == path.parent:
        return path
    folder = _in_any_case(path.parent)
    alike = (each for each in sorted(folder.glob("*")) if each.name.lower() == path.name.lower())
    return folder / path.name if (folder / path.name).exists() else next(alike, folder / path.name)
