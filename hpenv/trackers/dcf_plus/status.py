"""What `dcf++` remembers of a target in plain numbers, and the features that a policy sees of it."""

import math
from typing import NamedTuple

DOUBT_BEGINS, DOUBT_ENDS = 3.0, 2.0  # drops of the presence's logit
PRESENCE_RATE, DOUBTED_RATE = 0.05, 0.003  # of the usual presence; the second accepts a changed target in the end


class Status(NamedTuple):
    since_search: float = 0  # frames
    since_refinement: float = 0
    # The sums of the glances' mismatches since then.
    change_since_search: float = 0
    change_since_refinement: float = 0
    growth: float = 0  # of the filter's log size since the last refinement
    speed: float = 0  # in box sizes a frame; a running mean
    usual_peak: float = 0  # of the filter; a running mean
    peak: float = 1  # the last one, as a share of that
    surprise: float = 0  # how far the last search moved the box from where it was expected
    presence: float = 5  # the refiner's logit; a running mean
    overlap: float = 0.9  # that the refiner last expected
    correction: float = 0.05  # how far it last moved the sides, in box sizes
    recent_correction: float = 0.05
    lost_frames: float = 0
    usual_presence: float = 5
    doubted: float = False  # whether the presence is so far below that, that the box is probably on something else


def with_doubt(status: Status) -> Status:
    """A look-alike can satisfy the filter and half satisfy the refiner, but seldom as well as the target did."""
    if status.lost_frames:
        return status._replace(doubted=True)
    drop = status.usual_presence - status.presence
    doubted = drop > (DOUBT_ENDS if status.doubted else DOUBT_BEGINS)
    rate = DOUBTED_RATE if doubted else PRESENCE_RATE
    return status._replace(doubted=doubted, usual_presence=status.usual_presence - rate * drop)


class Features(NamedTuple):
    """The observation's entries, in order. docs/dcf-plus.md defines them."""

    match: float
    shift: float
    since_search: float
    since_refinement: float
    change_since_search: float
    change_since_refinement: float
    growth: float
    speed: float
    usual_peak: float
    peak: float
    surprise: float
    presence: float
    overlap: float
    correction: float
    recent_correction: float
    disagreement: float
    size: float
    lost: float


def features(status: Status, match: float, shift: float, disagreement: float, area: float) -> Features:
    """Each is brought to about -1 to 1. Stored policies depend on every number here."""
    return Features(
        match=1 - 3 * math.sqrt(max(1 - match, 0)),
        shift=3 * math.sqrt(shift) - 0.8,
        since_search=status.since_search / 2 - 0.7,
        since_refinement=status.since_refinement / 5 - 0.7,
        change_since_search=2 * math.sqrt(status.change_since_search) - 0.5,
        change_since_refinement=math.sqrt(status.change_since_refinement) - 0.6,
        growth=3 * math.sqrt(abs(status.growth)) - 0.4,
        speed=3 * math.sqrt(status.speed) - 0.8,
        usual_peak=3 * (status.usual_peak - 0.45),
        peak=2 * (status.peak - 0.9),
        surprise=3 * math.sqrt(status.surprise) - 0.6,
        presence=status.presence / 5 - 0.5,
        overlap=5 * (status.overlap - 0.8),
        correction=5 * math.sqrt(status.correction) - 1,
        recent_correction=6 * math.sqrt(status.recent_correction) - 1.2,
        disagreement=2 * math.sqrt(disagreement) - 0.7,
        size=math.log(area) / 4 - 2,
        lost=min(status.lost_frames / 3, 1),
    )
