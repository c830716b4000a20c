"""Which frames may report on which calibration."""

from itertools import groupby

from purse_ros.calibrating.duplicates import Appearance, DuplicateIndex
from purse_ros.calibrating.records import Record, unseen
from purse_ros.conformal.calibration import Calibration

_STRETCHES = 12
_LEAST_BAGS = 3


def fresh_records(records: list[Record], calibration: Calibration) -> list[Record]:
    """Less the calibration's own frames, their re-encoded copies, and the neighbours that were thinned from it."""
    objects = len(records[0].sightings) if records else 0
    duplicates = DuplicateIndex(objects, wary=True)
    for appearance in calibration.appearances:
        duplicates.add(Appearance.from_json(appearance, objects))
    return unseen(records, set(calibration.frames), duplicates)


def default_unit(records: list[Record]) -> str:
    if all(entry.location.stamp is None for entry in records):
        return "frame"
    return "bag" if len({entry.location.recording for entry in records}) >= _LEAST_BAGS else "time"


def groups_of(records: list[Record], unit: str) -> list[list[Record]]:
    """Frames that must stay on one side of a split: each alone, in stretches of time, or by bag or BOP scene."""
    size = {"frame": 1, "time": -(-len(records) // _STRETCHES), "bag": len(records)}[unit]
    bags = [
        list(bag)
        for _, bag in groupby(records, lambda entry: (entry.location.recording, entry.location.scene))
    ]
    groups = [bag[start : start + size] for bag in bags for start in range(0, len(bag), size)]
    if len(groups) < 2:
        raise ValueError(
            f"there is only one {'bag' if unit == 'bag' else 'distinct frame'} to split. Add more data."
        )
    return groups
