"""Which frames may report on which calibration."""

from itertools import groupby

from purse_ros.conformal.calibration import Calibration
from purse_ros.evaluation.looks import Gallery, Look
from purse_ros.evaluation.records import Record

_STRETCHES = 12
_LEAST_BAGS = 3


def fresh_records(records: list[Record], calibration: Calibration) -> list[Record]:
    """Less the calibration's own frames, their re-encoded copies, and the neighbours that were thinned from it."""
    gallery = Gallery(len(calibration.distances), wary=True)
    for look in calibration.looks:
        gallery.add(Look.from_json(look))
    return unseen(records, set(calibration.frames), gallery)


def unseen(records: list[Record], digests: set[str], gallery: Gallery) -> list[Record]:
    """The records, less what repeats those earlier frames."""
    fresh = (entry.without(gallery.repeats(entry.look)) for entry in records if entry.digest not in digests)
    return [entry for entry in fresh if entry.look.counted.any()]


def default_unit(records: list[Record]) -> str:
    if all(entry.place.stamp is None for entry in records):
        return "frame"
    return "bag" if len({entry.place.recording for entry in records}) >= _LEAST_BAGS else "time"


def groups_of(records: list[Record], unit: str) -> list[list[Record]]:
    """Frames that must stay on one side of a split: each alone, in stretches of time, or by bag or BOP scene."""
    size = {"frame": 1, "time": -(-len(records) // _STRETCHES), "bag": len(records)}[unit]
    bags = [
        list(bag) for _, bag in groupby(records, lambda entry: (entry.place.recording, entry.place.scene))
    ]
    groups = [bag[start : start + size] for bag in bags for start in range(0, len(bag), size)]
    if len(groups) < 2:
        raise ValueError(
            f"there is only one {'bag' if unit == 'bag' else 'distinct frame'} to split. Add more data."
        )
    return groups
