"""ROS's `package://NAME/PATH` addresses."""

import os
from pathlib import Path

SCHEME = "package:"


def resolve_package(path: Path) -> Path:
    """The file in a sourced package's share folder. Any other path is returned as it is."""
    if path.parts[:1] != (SCHEME,) or len(path.parts) < 2:
        return path
    _, package, *rest = path.parts
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if (share := Path(prefix, "share", package)).is_dir():
            return share.joinpath(*rest)
    raise ValueError(
        f"the package {package} is not on AMENT_PREFIX_PATH. Source its workspace, or give the file's own path."
    )
