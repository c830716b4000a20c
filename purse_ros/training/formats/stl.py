"""STL files, through trimesh."""

from io import StringIO
from pathlib import Path

from trimesh.exchange.stl import HeaderError, load_stl_ascii, load_stl_binary

from purse_ros.training.formats.contents import Contents, Part


def read_stl(path: Path) -> Contents:
    try:
        with path.open("rb") as file:
            loaded = load_stl_binary(file)
    except HeaderError:
        text = path.read_text("utf-8-sig", "replace").lower()
        if text.rfind("endsolid") <= text.rfind("vertex"):
            raise EOFError("it is neither a whole binary STL nor text that ends in `endsolid`") from None
        loaded = load_stl_ascii(StringIO(text))
    solids = loaded["geometry"].values() if "geometry" in loaded else [loaded]
    return Contents([Part.from_triangles(solid["vertices"], solid["faces"]) for solid in solids])
