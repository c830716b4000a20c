"""Every tuned number on the way from a frame to a set.

A bundle stores its settings, and a calibration is tied to them. The defaults here are only what a new bundle gets,
so they may be improved freely. A new setting needs a step in `upgrades.py`, which gives older bundles the value
that keeps their predictions as they were.

The defaults were chosen on LM-O's `val` frames. Any values give valid sets once they are calibrated.
"""

import math
from dataclasses import asdict, dataclass, field, fields
from typing import Any

_LARGEST_COUNT = 10**7
_MAY_BE_ZERO = ("further_searches", "most_searches")


@dataclass(frozen=True)
class NetworkSettings:
    crop_size: int = 112  # pixels a side
    crop_padding: float = 1.25  # the crop's side over the object's longer side
    detector_pixels: int = 320 * 240  # the area to which a frame is resized for the detector
    min_confidence: float = 0.3  # A set is published from this confidence.

    def __post_init__(self) -> None:
        if not (isinstance(self.min_confidence, int | float) and 0.01 <= self.min_confidence <= 0.9):
            raise ValueError(
                f"min_confidence is {self.min_confidence!r}, and must be a number from 0.01 to 0.9"
            )


@dataclass(frozen=True)
class ExposureSettings:
    least_peak: float = (
        128.0  # A frame is brightened until its brightest patch has this grey level. Zero: never.
    )
    max_gain: float = 16.0
    patch_columns: int = 40
    patch_rows: int = 30
    samples_per_patch: int = 4  # each way


@dataclass(frozen=True)
class DetectionSettings:
    # The detector runs twice. The second, smaller picture finds objects that fill much of the frame.
    second_scale: float = 1 / 3
    second_least_side: float = 24.0  # Smaller boxes are dropped there.

    # Cells vote for boxes. Distances are shares of a box's side, and support is about the share that the object fills.
    min_probability: float = 0.1
    max_voters: int = 2000
    agreement_radius: float = 0.3  # Votes this close count for one box.
    suppression_radius: float = 0.45  # Votes this close to a chosen box cannot make another.
    max_boxes: int = 40  # for each object and scale
    min_support: float = 0.0005

    # A box is cropped if it has this share of the best box's support.
    leading_boxes: int = 16
    leading_share: float = 0.005  # for each of the leading boxes
    further_share: float = 0.6  # for the rest
    likely_share: float = 0.3  # With less, it is tried only if the object is not found elsewhere.
    duplicate_radius: float = 0.3  # The same goes for a box this close to a better one.

    # Boxes are voted for again by the cells that no found instance covers.
    leftover_support: float = 0.05  # From this, such a box is cropped.
    # If no set comes of it, it still counts as an instance from this presence logit, or from this support.
    unresolved_presence: float = 1.5
    unresolved_support: float = 0.2

    box_step: float = 0.25  # pixels. Boxes are rounded, so that devices agree on the crop.
    box_margin: float = 1.15  # Boxes tend to be too small,
    pose_margin: float = 1.05  # and so do the outlines of rough poses.


@dataclass(frozen=True)
class KeypointSettings:
    variance_floor: float = 0.25  # px² in the crop; it keeps every covariance invertible
    heatmap_floor: float = 0.05  # of its peak. Lower parts of an adopted network's heatmap are noise.

    # A crop is dropped if its presence logit is under `least_presence`, or far behind another crop's.
    least_presence: float = -3.5
    presence_gap: float = 3.0
    sure_presence: float = 2.0  # From here it is kept, however far behind.

    # Decoding the direction fields, for the `vote` score.
    voters: int = 96
    least_voting_cells: int = 12
    vote_agreement: float = 0.99  # the cosine from which a cell counts as pointing at a place


@dataclass(frozen=True)
class RefinementSettings:
    rounds: int = 2  # of matching, for a rough pose and again for the final one
    template_size: int = 112  # pixels a side
    template_padding: float = 1.25  # that over the object's side
    fewest_cells: int = 6  # of the template that must lie on the object
    least_depth: float = 0.1  # diameters, from the camera to the object's nearest point
    pose_step: float = 0.002  # radians, and diameters. Poses are rounded to this before they are drawn.
    flow_gain: float = 1.5  # The matcher predicts too little motion.
    match_weight: float = 0.5  # Neighbouring cells share their errors, so each counts for less.

    # Every pose fit, from keypoints or from matches: see `geometry.pnp.FitSettings`.
    outlier_scale: float = 1.0
    max_fit_steps: int = 20
    least_fit_gain: float = 1e-4


@dataclass(frozen=True)
class ConfidenceSettings:
    """The log odds that the object is there are this bias, plus these weights times the evidence."""

    bias: float = -3.2
    keypoint_presence: float = 0.15
    match_presence: float = 0.9
    log_reprojection_gap: float = 0.0
    least_reprojection_gap: float = 0.01  # diameters


ADOPTED_CONFIDENCE = ConfidenceSettings(-4.4, 0.0, 0.72, -0.67)
"""Adopted networks have no presence output, so their agreement with the matcher stands in for it."""


@dataclass(frozen=True)
class SearchSettings:
    """The confidences at which the pipeline goes on or stops."""

    hopeless: float = 0.001  # Under this, a hypothesis is matched no further.
    found: float = 0.5  # Over this, the object's unlikely boxes are not tried.
    sure: float = 0.9  # From this, there is no second crop.
    further_instance: float = 0.5  # From this, instances other than an object's surest are published.
    further_searches: int = 3  # at most, among what the instances found so far leave unexplained
    # Before the last rounds of matching, a hypothesis needs only these shares of its final confidence.
    rough_share: float = 0.3
    further_rough_share: float = 0.3**0.25
    same_instance: float = 0.15  # diameters across the line of sight, within which two poses are one instance


@dataclass(frozen=True)
class OrientationSettings:
    """Of `perception/orientations.py`. Presences and margins are logits, and angles are radians."""

    # An orientation is searched for where the keypoint network may see the object, and the matcher is not sure.
    least_keypoint_presence: float = -3.0
    further_keypoint_presence: float = 2.0  # for any but the likeliest place
    settled_presence: float = 7.0
    agreed_presence: float = 3.0  # This is enough where the heatmaps' peaks agree with the pose,
    agreed_gap: float = 0.08  # within this many diameters.
    most_searches: int = 2  # for an object at a time, since each takes up to 170 passes of the matcher
    crop_over_box: float = 1.35  # The object is taken to fill this much less than its crop.
    start_spacing: float = 0.4  # Starts that a symmetry brings this close are one.
    rounds: int = 6
    kept_share: float = 0.25  # from each round to the next,
    finalists: int = 3  # but at least this many
    same_angle: float = 0.3  # Outcomes this close are one.
    found_presence: float = 4.2  # The best of so many flatters, so it needs this much.
    copy_rounds: int = 2  # for the copies under a near symmetry

    # An instance is published only if its best orientation leads every other by a margin.
    margin: float = 0.7
    copy_margin: float = 1.5
    depth_weight: float = 15.0  # what all of the surface's agreeing with the depth adds


@dataclass(frozen=True)
class PoseScoreSettings:
    """The scales of the `pose` score's terms, which `perception/prediction.py` puts together."""

    # The powers are under 1, since a camera's own errors add to the deviations of the fit.
    disc_scale: float = 1.8  # A keypoint's set is a disc of the size of its error,
    keypoint_scale: float = 0.0  # plus this much of its heatmap's spread.
    angle_scale: float = 1.7
    angle_power: float = 0.5
    distance_scale: float = 2.6
    distance_power: float = 0.6
    across_scale: float = 1.55  # Zero leaves the cut a ball.
    across_power: float = 0.5  # also of the discs
    gap_power: float = 0.3
    least_gap: float = 0.05  # diameters. Closer agreement with the heatmaps says nothing more of the depth.
    widening_from: float = 0.9  # Under this confidence, every scale grows
    widening_power: float = 6.0  # as 1 / confidence to this power,
    max_widening: float = 200.0  # up to where the set says nothing.


@dataclass(frozen=True)
class DepthSettings:
    """Of `perception/depth.py`. Shares are of the surface that faces the camera."""

    surface_size: int = 40  # pixels a side, at which that surface is drawn
    least_facing: float = 0.3  # the cosine under which a surface is too steep for a sensor
    # A point agrees with the depth within these shares of its distance and of the diameter, added in squares.
    distance_tolerance: float = 0.007
    diameter_tolerance: float = 0.02
    max_slide: float = 0.2  # of the distance, along the line of sight
    steps: int = 6
    first_tolerance: float = 2.0  # times the last step's
    independent_points: float = (
        30.0  # Neighbours share their errors, so the whole surface counts as this many.
    )
    prior_scale: float = 12.0  # The colour fit's deviations understate its errors by about this.
    registration_error: float = 0.01  # radians: the deviation that is allowed for between the two images

    # The evidence for a pose is the share that agrees, less these weights times the shares that speak against it.
    see_through_weight: float = 2.0
    embedded_weight: float = 1.0
    embedded_depth: float = (
        0.15  # diameters. A surface this little in front is too close to be another thing.
    )
    least_known: float = 0.15  # With less of it measured, the instance goes by colour.
    # With less evidence, of the measured share or of the part of that in plain view, the depth contradicts the pose.
    least_evidence: float = 0.12
    least_plain_evidence: float = 0.5
    rescaled_evidence: float = 0.6  # With this much at another scale, the depth is in the wrong unit.
    # How far the depth may put the object from where the picture does.
    max_offset: float = 1.4  # across the line of sight, in the picture's deviations
    max_slip: float = 2.1  # along it, as a share of the picture's own radius
    evidence_odds: float = 3.0  # what an evidence of 1 adds to the confidence's log odds

    # The set's radii, from the deviations of the fit, and from the offset between the two images.
    angle_scale: float = 1.7
    distance_scale: float = 4.5
    offset_scale: float = 1.0
    disc_scale: float = 1.2
    evidence_power: float = 0.5  # They grow as 1 / evidence to this power.


@dataclass(frozen=True)
class ExternalSettings:
    """Of a bundle that takes another estimator's poses."""

    # The final pose is this share of the way from the matcher's back to the given one, whose errors are others,
    given_share: float = 0.5
    trusted_gap: float = (
        0.04  # and less as they lie more than about this many diameters apart in the picture.
    )
    settling_rounds: int = 2  # more of matching, for a doubtful pose
    settled_presence: float = 5.0  # Under this logit, it is then tried in six places, and in 60 orientations,
    search_rounds: int = 5  # for this many rounds,
    search_share: float = 0.25  # each of which keeps this share of the best.
    search_step: float = 0.22  # diameters, to those places
    search_margin: float = 0.7  # The best of so many flatters, so it must win by this much.
    search_presence: float = 4.2  # From this, the outcome stands in for the given pose.
    radius_angle: float = 0.35  # the `radius` score's scales
    radius_distance: float = 0.5  # diameters


@dataclass(frozen=True)
class Settings:
    network: NetworkSettings = field(default_factory=NetworkSettings)
    exposure: ExposureSettings = field(default_factory=ExposureSettings)
    detection: DetectionSettings = field(default_factory=DetectionSettings)
    keypoints: KeypointSettings = field(default_factory=KeypointSettings)
    refinement: RefinementSettings = field(default_factory=RefinementSettings)
    confidence: ConfidenceSettings = field(default_factory=ConfidenceSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    orientation: OrientationSettings = field(default_factory=OrientationSettings)
    pose_score: PoseScoreSettings = field(default_factory=PoseScoreSettings)
    depth: DepthSettings = field(default_factory=DepthSettings)
    external: ExternalSettings = field(default_factory=ExternalSettings)

    def to_json(self) -> dict[str, dict[str, Any]]:
        return asdict(self)

    @classmethod
    def from_json(cls, sections: dict[str, Any]) -> "Settings":
        """No default is filled in: it may have changed since the bundle was calibrated."""
        return cls(*(_read_section(each.name, each.type, sections[each.name]) for each in fields(cls)))


def _read_section(section: str, kind: Any, values: dict[str, Any]) -> Any:
    types: dict[str, Any] = {each.name: each.type for each in fields(kind)}
    for name in sorted(values.keys() - types.keys()):
        raise ValueError(f"there is no setting {section}.{name}")
    for name, number in types.items():
        if name not in values:
            raise ValueError(f"the setting {section}.{name} is missing")
        value, least = values[name], int(name not in _MAY_BE_ZERO)
        is_number = type(value) in (int, float) and math.isfinite(value)
        if not is_number or (
            number is int and not (value == int(value) and least <= value <= _LARGEST_COUNT)
        ):
            wanted = f"a whole number from {least} to {_LARGEST_COUNT:,}" if number is int else "a number"
            raise ValueError(f"the setting {section}.{name} is {value!r}, and must be {wanted}")
    return kind(**{name: number(values[name]) for name, number in types.items()})


EXTERNAL_SETTINGS = Settings(
    refinement=RefinementSettings(rounds=1),
    confidence=ConfidenceSettings(-4.6, 0.0, 0.68, -1.2, 0.03),
    search=SearchSettings(hopeless=0.0, sure=0.96, further_instance=0.9, rough_share=0.0),
    orientation=OrientationSettings(most_searches=0),
    pose_score=PoseScoreSettings(
        disc_scale=2.5,
        distance_scale=1.7,
        distance_power=0.5,
        across_scale=2.2,
        least_gap=0.025,
        widening_power=5.0,
    ),
)
"""A given pose has no heatmaps. How far the matcher moves it stands in for their gap."""
