"""The other estimator whose poses an external bundle takes."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from purse_ros.geometry import Pose


@dataclass(frozen=True)
class PoseSource:
    name: str = ""
    # By object: the pose of the mesh's frame in the frame that the source reports, as x y z qx qy qz qw.
    offsets: Mapping[str, list[float]] = field(default_factory=dict)

    def in_mesh_frame(self, name: str, poses: Pose) -> Pose:
        return poses @ Pose.from_xyz_xyzw(self.offsets[name]) if name in self.offsets else poses
