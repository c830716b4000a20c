"""The calibration file, which keeps raw scores so that ε and the score are chosen at run time."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from purse_ros.conformal.calibration_files import PRECISIONS, calibrated, calibration_file
from purse_ros.conformal.scores import RADIUS, Terms
from purse_ros.conformal.source import PoseSource
from purse_ros.geometry import Camera
from purse_ros.support.files import checksum, reading_json, upgraded, write_json

FORMAT_VERSION = 3
_REMEDY = "Calibrate the bundle on labelled frames from your camera: purse calibrate BUNDLE DATA."


@dataclass(frozen=True)
class Calibration:
    """`docs/formats.md` describes each field."""

    bundle: str  # the fingerprint of the bundle that was run, which covers its weights and settings
    precision: str  # in which it was run
    simulated: bool
    cameras: list[dict[str, Any]]
    frames: list[str]  # a digest of each frame, so that none reports on this calibration
    distances: dict[str, dict[str, Terms]]  # by object and score, with a row for each frame that has a set
    drift_features: list[dict[str, float]] = field(default_factory=list)  # for each frame
    appearances: list[dict[str, Any]] = field(default_factory=list)  # by which near-duplicates are known
    origins: list[dict[str, Any]] = field(default_factory=list)  # each data set's labels, and their error
    probe: list[dict[str, Any]] = field(default_factory=list)  # pictures, and what the pipeline made of them
    recipe: dict[str, Any] = field(default_factory=dict)  # the data and options of `purse calibrate`
    depth: bool = False  # The pipeline had depth images, for the objects in `distances`.
    source: PoseSource = field(default_factory=PoseSource)  # of an external bundle's poses

    def save(self, folder: Path) -> None:
        distances = {
            name: {score: _write_terms(terms) for score, terms in scores.items()}
            for name, scores in self.distances.items()
        }
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        content = {
            "format_version": FORMAT_VERSION,
            **values,
            "distances": distances,
            "source": asdict(self.source),
        }
        write_json(
            calibration_file(folder, self.precision, self.depth), {**content, "sha256": checksum(content)}
        )

    @classmethod
    def load(
        cls,
        folder: Path,
        fingerprint: str | None,
        precisions: Sequence[str] = PRECISIONS,
        depth: bool = False,
    ) -> "Calibration":
        """The calibration of the first of the precisions that has one. It must be for the `fingerprint`, if any."""
        found, others = calibrated(folder, precisions, depth), calibrated(folder, depth=depth)
        remedy = f"{_REMEDY.removesuffix('.')} --depth." if depth else _REMEDY
        if depth and not others:
            raise ValueError(f"{folder} has no calibration with depth. {remedy}")
        if others and not found:
            raise ValueError(
                f"{folder} is calibrated in {' and '.join(others)}, but not in {' or '.join(precisions)}, which "
                f"would run here. Choose another device or precision. Or else: {remedy}"
            )
        precision = (found or precisions)[0]
        with reading_json(calibration_file(folder, precision, depth), remedy) as stored:
            is_intact = stored.pop("sha256") == checksum(stored)
            content = upgraded(stored, {2: _from_format_2}, FORMAT_VERSION)
            if content["precision"] != precision:
                raise ValueError(f"it was made in the precision {content['precision']}")
            if content["depth"] != depth:
                raise ValueError(f"it was made {'without' if depth else 'with'} depth")
            if not is_intact:
                raise ValueError("it was changed after it was written")
            if fingerprint not in (None, content["bundle"]):
                raise ValueError("it was made for other weights or settings than the manifest's")
            content["distances"] = {
                name: {score: _read_terms(terms) for score, terms in scores.items()}
                for name, scores in content["distances"].items()
            }
            content["source"] = PoseSource(**content["source"])
            return cls(*(content[each.name] for each in fields(cls)))

    @property
    def default_score(self) -> str:
        """Only another estimator's poses can be calibrated with no pictures, and then they have just a radius."""
        return "pose" if all("pose" in scores for scores in self.distances.values()) else RADIUS

    def of(self, name: str, score: str) -> Terms:
        if score not in self.distances.get(name, {}):
            raise ValueError(f"the calibration has no {score} scores for {name}. {_REMEDY}")
        return self.distances[name][score]

    def void_reason(self, camera: Camera, simulated: bool, source: str = "") -> str:
        """Why frames from this camera cannot be like the calibration's; empty if nothing says so."""
        if self.simulated and not simulated:
            return "the calibration was made on renders, and the camera is not declared simulated"
        if simulated and not self.simulated:
            return "the calibration was made on real frames, and the camera is simulated"
        if source not in ("", self.source.name):
            return (
                f"the poses are from {source}, and the calibration is of those from {self.source.name}. "
                "If both are one estimator, give that as the source's name"
            )
        if not any(map(camera.matches, self.calibrated_cameras)):
            return "the camera's size, matrix or distortion is not the calibrated camera's"
        return ""

    @cached_property
    def calibrated_cameras(self) -> list[Camera]:
        return [Camera(**camera) for camera in self.cameras]


def _write_terms(terms: Terms) -> dict[str, list]:
    """JSON has no infinity, so null stands for it."""
    return {name: np.where(np.isinf(rows), np.array(None), rows).tolist() for name, rows in terms.items()}


def _read_terms(terms: dict[str, list]) -> Terms:
    arrays = {name: np.array(rows, float) for name, rows in terms.items()}
    return Terms({name: np.where(np.isnan(rows), np.inf, rows) for name, rows in arrays.items()})


def _from_format_2(content: dict[str, Any]) -> dict[str, Any]:
    """Format 2 had a row's terms in one list, other names for two keys, and none of the keys that are added here."""
    cut = {"keypoints": slice(-2), "rotation": slice(-2, -1), "translation": slice(-1, None)}

    def named(score: str, rows: list[list]) -> dict[str, list]:
        parts = cut if score == "pose" else {"keypoints": slice(None)}
        terms = {term: [row[part] for row in rows] for term, part in parts.items()}
        return {**terms, "across": [[0.0]] * len(rows)} if score == "pose" else terms

    distances = {
        name: {score: named(score, rows) for score, rows in scores.items()}
        for name, scores in content["distances"].items()
    }
    renamed = {"drift_features": content["signs"], "appearances": content["looks"]}
    return {
        **content,
        **renamed,
        "distances": distances,
        "probe": [],
        "recipe": {},
        "depth": False,
        "source": {},
    }
