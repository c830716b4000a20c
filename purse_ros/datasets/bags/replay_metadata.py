"""What a replayed frame carries that no standard message holds, as JSON in a `std_msgs/String` on `truth/notes`."""

import json
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from purse_ros.conformal.scores import LabelError
from purse_ros.datasets.frame import Frame

METADATA_TOPIC = "truth/notes"


def truth_topic(bop_id: int) -> str:
    return f"truth/obj_{bop_id}"


def write_metadata(frame: Frame, stamp: int, simulated: bool) -> str:
    labels = sorted(frame.labels, key=lambda label: label.bop_id)
    return json.dumps(
        {
            "stamp": stamp,
            "simulated": simulated,
            "still": frame.location.stamp is None,
            "scene_id": frame.location.scene,
            "im_id": frame.location.image,
            "known": None if frame.known is None else sorted(frame.known),
            "labels": [
                {
                    "obj_id": label.bop_id,
                    "visib_fract": None if np.isnan(label.visible_share) else label.visible_share,
                    "error": list(label.error),
                }
                for label in labels
            ],
        }
    )


def with_metadata(frame: Frame, text: str, published: Collection[int], unknown: set[int]) -> Frame:
    """The frame as it was replayed. Its labels of the objects `published` came from their topics.

    `unknown` are those that have a source of truth, which says nothing of this frame.
    """
    metadata, labels = json.loads(text), list(frame.labels)
    known = set(frame.known or ())
    for bop_id in known.intersection(published):
        places = [number for number, label in enumerate(labels) if label.bop_id == bop_id]
        for number, facts in zip(
            places, (e for e in metadata["labels"] if e["obj_id"] == bop_id), strict=False
        ):
            share = np.nan if facts["visib_fract"] is None else facts["visib_fract"]
            labels[number] = replace(labels[number], visible_share=share, error=LabelError(*facts["error"]))
    # A label whose topic was lost, or not recorded, leaves its object unknown.
    lost = {facts["obj_id"] for facts in metadata["labels"]} - known | unknown
    location = frame.location._replace(
        scene=metadata["scene_id"],
        image=metadata["im_id"],
        stamp=None if metadata["still"] else frame.location.stamp,
    )
    if metadata["known"] is None and not lost:
        return replace(frame, labels=tuple(labels), known=None, location=location)
    return replace(
        frame,
        labels=tuple(labels),
        known=frozenset({*known, *(metadata["known"] or ())} - lost),
        location=location,
    )
