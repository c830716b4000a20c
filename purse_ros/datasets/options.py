"""What the user says about how to read a data set. Whatever is left empty is found in the data."""

from dataclasses import dataclass, field
from pathlib import Path

from purse_ros.conformal.scores import EXACT, LabelError
from purse_ros.datasets.given_poses import Origin
from purse_ros.depth_images import MAX_DEPTH_GAP


@dataclass(frozen=True)
class DatasetOptions:
    objects: dict[str, int] = field(default_factory=dict)  # BOP ids by name; empty where there is no bundle
    split: str = "test"
    image: str = ""
    camera_info: str = ""
    camera_frame: str = ""
    truth: tuple[str, ...] = ()  # each OBJECT=SOURCE
    labels: Path | None = None
    label_error: LabelError = EXACT  # at least; labels may state a larger one of their own
    max_gap: float = 0.1  # seconds
    span: tuple[float, float] | None = None  # seconds from the bag's start
    simulated: bool = False  # The frames are renders, even if the data does not say so.
    answers: str | None = None  # the node's topic, or "" to find it, if what it published is to be scored
    sensor: str = ""  # of a BOP folder that has several
    depth: bool = False  # Frames come with their depth images.
    depth_image: str = ""
    depth_info: str = ""
    max_depth_gap: float = MAX_DEPTH_GAP  # seconds
    poses: Origin | None = None  # of another estimator
    fixed_frame: str = ""  # in which a bag's camera poses are taken
