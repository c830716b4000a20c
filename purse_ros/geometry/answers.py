"""What a `Purse` answers with. Lengths are in metres and angles in radians."""

from dataclasses import dataclass
from enum import Enum

from purse_ros.geometry.poses import Array, Pose


@dataclass(frozen=True)
class ApproximateSize:
    """The largest errors among some samples. It understates the set, and is never a bound."""

    rotation: float
    translation: float


@dataclass(frozen=True, eq=False)
class Bounds:
    """Certified radii of a set around a pose, modulo symmetry.

    Every member has a listed symmetric copy within both `rotation` and `translation` of that pose. The
    attained values are the errors of the witnesses, which are members, so each true radius lies between
    the two. With no witness the attained value is 0.

    A set that is proved empty has no error to bound. So that it passes no test of size, its radii are π and
    infinity, and its box is all of space.
    """

    rotation: float
    translation: float
    """For the object's origin. Infinite when the set is unbounded."""
    rotation_attained: float
    translation_attained: float
    rotation_witness: Pose | None
    translation_witness: Pose | None
    empty: bool
    """True only when it is proved that the set has no member."""
    box_min: Array
    box_max: Array
    """The corners of a camera-frame box that holds the origin of every member, under every symmetry."""
    center_translation: float
    """As `translation`, for the object's centre, which is the mean of its keypoints."""


@dataclass(frozen=True, eq=False)
class Reach:
    """For each of D directions d, the most that d·(R x + t) can be, over members and object points x."""

    upper: Array
    """(D,), certified. Infinite where the set is unbounded that way, and for a set that is proved empty."""
    attained: Array
    """(D,), the value at each witness, or -inf where there is none."""
    witnesses: tuple[Pose | None, ...]
    empty: bool
    """True only when it is proved that the set has no member."""


class Verdict(Enum):
    """Whether a statement is true of every member. Compare it by name: it has no truth value."""

    HOLDS = 1
    FAILS = 2
    UNDECIDED = 3

    def __bool__(self) -> bool:
        raise TypeError("a Verdict has three values; compare it with Verdict.HOLDS")


@dataclass(frozen=True, eq=False)
class Answer:
    """A verdict, and with FAILS a member that breaks the statement."""

    verdict: Verdict
    witness: Pose | None = None

    def __bool__(self) -> bool:
        raise TypeError("an Answer has three values; compare its verdict with Verdict.HOLDS")
