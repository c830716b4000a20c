"""The scores of groups of views, which lie in a file of their own beside the calibration that they were made with."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from purse_ros.conformal.calibration import Calibration
from purse_ros.conformal.rule import Guarantee, Rule
from purse_ros.conformal.scores import Terms
from purse_ros.conformal.thresholds import rank
from purse_ros.support.files import checksum, reading_json, write_json

FORMAT_VERSION = 1


class GroupPromise(NamedTuple):
    threshold: float
    guarantee: Guarantee
    least_spread: float  # Views that lie closer together share more of their errors than any that calibrated.


@dataclass(frozen=True)
class Groups:
    """One object's disjoint groups of one size."""

    name: str
    views: int
    scores: list[float]
    spreads: list[float]


@dataclass(frozen=True)
class GroupCalibration:
    groups: list[Groups] = field(default_factory=list)

    def promise(self, name: str, views: int, rule: Rule) -> GroupPromise | None:
        """None where there are too few such groups for the rule."""
        for each in self.groups:
            if (each.name, each.views) == (name, views) and rank(len(each.scores), rule.epsilon, rule.delta):
                scores = Terms(group=np.array(each.scores)[:, None])
                threshold = rule.thresholds(name, scores)["group"].item()
                return GroupPromise(threshold, rule.guarantee(scores), min(each.spreads))
        return None

    def save(self, folder: Path, calibration: Calibration) -> None:
        """With no groups, there is no file."""
        content = {"format_version": FORMAT_VERSION, "calibration": _digest(calibration), **asdict(self)}
        if self.groups:
            write_json(group_file(folder, calibration), {**content, "sha256": checksum(content)})
        else:
            group_file(folder, calibration).unlink(missing_ok=True)

    @classmethod
    def load(cls, folder: Path | None, calibration: Calibration) -> "GroupCalibration":
        """A file that another calibration left behind has no groups for this one."""
        if not (folder and (path := group_file(folder, calibration)).exists()):
            return cls()
        with reading_json(path, "Remove it, or calibrate the bundle again.") as stored:
            if stored.pop("sha256") != checksum(stored):
                raise ValueError("it was changed after it was written")
            if stored["format_version"] != FORMAT_VERSION:
                raise ValueError(
                    f"its format is {stored['format_version']}, and this version reads {FORMAT_VERSION}"
                )
            is_own = stored["calibration"] == _digest(calibration)
            return cls([Groups(**each) for each in stored["groups"]] if is_own else [])


def group_file(folder: Path, calibration: Calibration) -> Path:
    return folder / f"groups.{'depth.' * calibration.depth}{calibration.precision}.json"


def _digest(calibration: Calibration) -> str:
    scores = [
        terms.worst.round(6).astype(str).tolist()
        for each in calibration.distances.values()
        if (terms := each.get(calibration.default_score))
    ]
    return checksum({"bundle": calibration.bundle, "frames": calibration.frames, "scores": sorted(scores)})
