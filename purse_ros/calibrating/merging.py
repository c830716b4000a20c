"""Joining the calibration of some of a bundle's objects to the one that it has of the others."""

from dataclasses import replace

from purse_ros.conformal.calibration import Calibration


def merged(stored: Calibration, new: Calibration) -> Calibration:
    """The objects that `new` lacks keep their scores, their limits and so their sets."""
    kept = {name: scores for name, scores in stored.distances.items() if name not in new.distances}
    if not kept:
        return new
    same_cameras = all(any(map(each.matches, stored.calibrated_cameras)) for each in new.calibrated_cameras)
    same_cameras &= all(any(map(each.matches, new.calibrated_cameras)) for each in stored.calibrated_cameras)
    if not same_cameras or (new.simulated, new.source) != (stored.simulated, stored.source):
        raise ValueError(
            f"{', '.join(kept)} would keep a calibration of another camera, source or kind of frames than these, so "
            "nothing was written. Give frames like theirs, or frames of all the objects without --only."
        )

    def old_features(frame: dict[str, float]) -> dict[str, float]:
        return {key: value for key, value in frame.items() if key.rpartition("/")[0] not in new.distances}

    def new_features(frame: dict[str, float]) -> dict[str, float]:
        own = {key: value for key, value in frame.items() if key.rpartition("/")[0] in new.distances}
        return own | {
            f"{name}/{key}": frame[key] for name in new.distances for key in frame if "/" not in key
        }

    probe = [each for each in stored.probe if each["object"] in kept]
    return replace(
        new,
        cameras=stored.cameras,
        frames=list(dict.fromkeys(stored.frames + new.frames)),
        distances=kept | new.distances,
        drift_features=[*map(old_features, stored.drift_features), *map(new_features, new.drift_features)],
        appearances=stored.appearances + [each for each in new.appearances if each not in stored.appearances],
        origins=stored.origins + [each for each in new.origins if each not in stored.origins],
        probe=probe + [each for each in new.probe if each["object"] in new.distances],
    )
