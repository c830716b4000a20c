"""Choosing the trials of an evaluation, and saying in words what they are."""

from collections import Counter
from collections.abc import Iterable
from functools import reduce

import numpy as np

from purse_ros.bundle import Bundle
from purse_ros.calibrating.calibrate import depth_faults
from purse_ros.calibrating.records import Record
from purse_ros.conformal.calibration import Calibration
from purse_ros.estimate import Estimate
from purse_ros.evaluation.metrics import Tally, Trial, random_splits
from purse_ros.evaluation.splits import default_unit, fresh_records, groups_of

SPLITS, MEASURED_SPLITS = 200, 10
_MOST_REMARKS = 5
_UNITS = {"frame": "frames", "time": "stretches of time", "bag": "recordings"}


def plan_estimated(
    bundle: Bundle,
    records: list[Record],
    stored: Calibration | None,
    unit: str,
    colour: Calibration | None = None,
    splits: int = SPLITS,
) -> tuple[list[Trial], list[str]]:
    """The stored calibration on the frames that did not make it; or else calibrations on parts of these frames."""
    if stored and (fresh := reduce(fresh_records, filter(None, (stored, colour)), records)):
        method = [
            f"Testing the stored calibration on {_count(records, fresh)}",
        ]
        return [Trial(stored, fresh, colour)], method
    unit = unit or default_unit(records)
    groups = len(groups_of(records, unit))
    method = ["These frames made the calibration, so it is not used."] if stored else []
    method.append(
        f"Means over {splits} random splits of {groups} {_UNITS[unit]}: two thirds calibrate and the others report."
    )
    return random_splits(bundle, records, splits, np.random.default_rng(0), unit), method


def plan_recorded(records: list[Record], stored: list[Calibration]) -> tuple[list[Trial], list[str]]:
    """The node may have run by any of the calibrations."""
    if not (fresh := reduce(fresh_records, stored, records)):
        raise ValueError(
            "all these frames made the bundle's calibration, so they cannot report on it. Record other scenes."
        )
    method = [
        f"Scoring the sets that the node published on {_count(records, fresh)}",
    ]
    sets = [
        each
        for entry in fresh
        for sighting in entry.sightings.values()
        for each in sighting.predictions
        if isinstance(each, Estimate)
    ]
    for name, size in {(each.name, each.guarantee.frames) for each in sets}:
        if size not in {rows.rows for each in stored for rows in each.distances.get(name, {}).values()}:
            raise ValueError(
                f"the node's calibration of {name} had {size} frames, unlike the bundle's, so its frames cannot be "
                "kept out. Give the bundle as the robot ran it."
            )
    return [Trial(None, fresh)], method


def _count(records: list[Record], fresh: list[Record]) -> str:
    return f"{len(fresh)} frames; {len(records) - len(fresh)} that made it are left out, with their near-duplicates."


def depth_remarks(names: Iterable[str], records: list[Record]) -> list[str]:
    faults = [fault for name in names for fault in depth_faults(name, records)]
    return [
        f"{count} of {len(faults)} sets went by colour alone, as {fault}."
        for fault, count in Counter(filter(None, faults)).most_common(_MOST_REMARKS)
    ]


def void_remarks(tallies: Iterable[Tally]) -> list[str]:
    reasons = [reason for tally in tallies for reason in tally.void_reason]
    counts = Counter(filter(None, reasons))
    return [
        f"The promise was not in force for {count} of {len(reasons)} sets: {reason}."
        for reason, count in counts.items()
    ]
