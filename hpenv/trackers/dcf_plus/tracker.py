"""The tracker's step.

It keeps two boxes. The filter's own, the *core*, moves as in `dcf`. The reported box is the core with a *fit*: a shift
and a stretch, which the refiner corrects. The refiner never moves the core, so its mistakes do not reach the filter.
"""

import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.files import digest
from hpenv.trackers.base import MAP_SIDE, SCALES, Hyperparameter, Look, State, joined, take
from hpenv.trackers.common import recovery
from hpenv.trackers.common.confidence import Calibration, logit
from hpenv.trackers.common.fit import corrected_fit, fitted
from hpenv.trackers.common.geometry import centres, to_boxes
from hpenv.trackers.common.refiner import FILES, Refiner
from hpenv.trackers.common.search import locate
from hpenv.trackers.dcf import Dcf
from hpenv.trackers.dcf_plus import glance, scan
from hpenv.trackers.dcf_plus.status import Features, Status, features, with_doubt

# Milliseconds on a processor without VNNI. They are fixed, so that a reward does not depend on the clock.
GLANCE_COST, SEARCH_COST, REFINE_COST = 0.3, 1.5, 1.8

GOOD_MATCH = 0.6  # a glance that is worse needs a search
DOUBTFUL_PEAK, HOPELESS_PEAK = 0.6, 0.2  # shares of the usual one: between them, the refiner must verify
SCANNED_PEAK = 0.5  # that a candidate from a scan needs to be verified at all
PEAK_WEIGHT, PRESENCE_WEIGHT = 5.0, 0.6  # in the logit of being on the target
BACK_MARGIN, FAR_MARGIN = 2.0, 3.5  # on that logit, to take a lost target back where it was, and elsewhere
SCAN_AFTER = 10  # lost frames
FIT_KEPT = 0.97  # at each refinement, so that a box which has strayed returns to the core


def _odds(status: Status) -> float:
    return PEAK_WEIGHT * (min(status.peak, 1) - 0.5) + PRESENCE_WEIGHT * status.presence


class _Step:
    """One target on one frame. The stages replace its attributes, and never write into the arrays."""

    def __init__(self, tracker: "DcfPlusPlus", state: State, look: Look, hyperparameters: Array) -> None:
        self.dcf, self.dcf_defaults, self.refiner = tracker.dcf, tracker.dcf_defaults, tracker.refiner
        self.search_every, self.refine_every, self.weight, self.lost_below, self.rate = hyperparameters.tolist()
        self.state, self.frame, self.cost = state, look["frames"][0], GLANCE_COST
        self.status = Status(*state["status"][0].tolist())
        self.core, self.fit = state["core"][0], state["fit"][0]
        self.match, self.shift = float(look["match"][0]), look["shift"][0]

    def run(self) -> State:
        before = self.status
        self._glance()
        if before.lost_frames or self.match < GOOD_MATCH or self.status.since_search >= self.search_every:
            self._search()
        elif self.status.since_refinement >= self.refine_every:
            self._refine()
        self.status = with_doubt(self.status)
        lost = bool(self.status.lost_frames)
        return self.state | {
            "box": self.state["box"] if lost else fitted(self.core, self.fit)[None],
            "core": self.core[None],
            "fit": self.fit[None],
            "status": np.array([self.status]),
            "confidence": np.array([1 / (1 + math.exp(-_odds(self.status)))]),
            "lost": np.array([lost]),
            "doubted": np.array([bool(self.status.doubted)]),
            "cost": np.array([self.cost]),
        }

    def _glance(self) -> None:
        status, change = self.status, max(1 - self.match, 0)
        self.status = status._replace(
            since_search=status.since_search + 1,
            since_refinement=status.since_refinement + 1,
            change_since_search=status.change_since_search + change,
            change_since_refinement=status.change_since_refinement + change,
            speed=status.speed + (math.hypot(*self.shift.tolist()) - status.speed) / 4,
        )
        if self.match >= GOOD_MATCH and not status.lost_frames:
            self.core = np.concatenate([self.core[:2] + self.shift * self.core[2:], self.core[2:]])

    def _search(self) -> None:
        """A step of `dcf`, but with our own verdict on whether it has found the target."""
        before, start, fit = self.status, self.core, self.fit
        state = self.state | {"box": self.state["core"]}
        if not before.lost_frames and (self.match >= GOOD_MATCH or before.since_search > 1):
            state["search"] = start[None]
        look = self.dcf.look(state, [self.frame], np.ones(1))
        moved, offset, _ = self.dcf.moved(state, look, self.dcf_defaults)
        self.cost += SEARCH_COST
        height, at_peak = float(moved["confidence"][0]), centres(state["search"][0]) + offset[0] * look["cell"][0]
        self.core = to_boxes(at_peak, start[2:]) if moved["lost"][0] else moved["box"][0]
        usual = recovery.usual_height(before.usual_peak, height)
        self.status = before._replace(
            since_search=0,
            change_since_search=0,
            usual_peak=usual,
            peak=height / usual,
            surprise=math.hypot(*((centres(self.core) - centres(start)) / start[2:]).tolist()),
            growth=before.growth + math.log(self.core[2] * self.core[3] / (start[2] * start[3])) / 2,
        )

        margin = FAR_MARGIN if recovery.looks_elsewhere(before.lost_frames) else BACK_MARGIN * bool(before.lost_frames)
        due = before.lost_frames or self.status.peak < DOUBTFUL_PEAK or before.since_refinement >= self.refine_every
        found = self._verified(margin, refine=bool(due))
        trust = recovery.trust(self.status.peak) if found else 0.0
        if not found:
            self.core, self.fit = start, fit
            if before.lost_frames >= SCAN_AFTER:
                found = self._scan(state, look["extent"][0])

        self.status = self.status._replace(
            usual_peak=usual + recovery.USUAL_RATE * trust * (height - usual),
            lost_frames=0 if found else before.lost_frames + 1,
        )
        moved |= recovery.update(state, self.core[None], np.array([height]), np.array([found]), look["extent"])
        moved |= {"box": self.core[None], "patch": glance.patch_at(self.frame, self.core)[None]}
        rate = 1 - (1 - self.rate) ** before.since_search
        self.state = self.dcf.learn(moved, look, offset, np.array([trust]), np.array([rate])) | {
            "box": self.state["box"]
        }

    def _verified(self, margin: float, refine: bool) -> bool:
        """Whether the core is on the target."""
        if self.status.peak < HOPELESS_PEAK:
            self.status = self.status._replace(presence=min(self.status.presence, 0))
            return False
        if refine:
            self._refine()
        return _odds(self.status) > math.log(self.lost_below / (1 - self.lost_below)) + margin

    def _scan(self, state: State, extent: Array) -> bool:
        kept = self.core, self.fit, self.status
        places = scan.tiles(extent, self.core[2:], int(self.status.lost_frames))
        self.core, height = scan.best_candidate(self.dcf, state, self.frame, places)
        self.cost += SEARCH_COST * len(places)
        self.status = self.status._replace(peak=height / self.status.usual_peak)
        if self.status.peak >= SCANNED_PEAK and self._verified(FAR_MARGIN, refine=True):
            return True
        self.core, self.fit, self.status = kept
        return False

    def _refine(self) -> None:
        status, guess = self.status, fitted(self.core, FIT_KEPT * self.fit)
        refined = self.refiner.refine(self.state, self.frame, guess)
        self.cost += REFINE_COST
        self.fit = corrected_fit(self.core, guess, refined, self.weight)
        presence, correction = float(logit(np.array(refined.presence))), float(np.abs(refined.moves).sum()) / 4
        self.status = status._replace(
            since_refinement=0,
            change_since_refinement=0,
            growth=0,
            presence=presence if status.lost_frames else (status.presence + presence) / 2,
            overlap=refined.overlap,
            correction=correction,
            recent_correction=status.recent_correction + (correction - status.recent_correction) / 4,
        )


class DcfPlusPlus:
    """`look` is only a glance, so that a policy can decide whether the networks run. `commit` runs them.

    The three heat-maps are all the glance's.
    """

    hyperparameters = (
        Hyperparameter("search_every", 0.0, 5.0, 1.5),
        Hyperparameter("refine_every", 0.0, 12.0, 3.5),
        Hyperparameter("refiner_weight", 0.0, 1.0, 0.9),
        Hyperparameter("lost_below", 0.1, 0.9, 0.5),
        Hyperparameter("template_rate", 0.0, 0.1, 0.03),
    )
    feature_names = Features._fields
    template_pixels = 2 * Dcf.template_pixels  # the refiner spends as many on the box alone
    calibration = Calibration(-1.12, 0.53, -1.1)
    counts_cost = True
    size_lasts = 5

    def __init__(self, weights: str | Path | None = None, threads: int = 1) -> None:
        """`weights` are the refiner's or else the embedded network's. The other is the shipped one."""
        for_refiner = weights is not None and any((Path(weights) / name).exists() for name in FILES.values())
        self.dcf = Dcf(None if for_refiner else weights, threads)
        self.refiner = Refiner(weights if for_refiner else None, threads)
        self.dcf_defaults = np.array([[setting.default for setting in Dcf.hyperparameters]])
        self.weights_hash = digest(self.dcf.weights_hash, self.refiner.weights_hash)

    def start(self, frames: Sequence[Array], boxes: Array) -> State:
        pairs = list(zip(frames, boxes, strict=True))
        return (
            self.dcf.start(frames, boxes)
            | joined([self.refiner.memorise(*pair) for pair in pairs])
            | {
                "core": boxes,
                "fit": np.zeros_like(boxes),
                "patch": np.array([glance.patch_at(*pair) for pair in pairs]),
                "status": np.array([Status()] * len(boxes), float),
                "doubted": np.zeros(len(boxes), bool),
                "cost": np.zeros(len(boxes)),
            }
        )

    def look(self, state: State, frames: Sequence[Array], scale_step: Array) -> Look:
        maps = np.array(list(map(glance.matches, frames, state["core"], state["patch"])))
        offset, index = locate(maps - glance.DISTANCE_PENALTY)
        return {
            "maps": maps[:, None].repeat(SCALES, 1),
            "match": maps.reshape(-1, MAP_SIDE**2)[np.arange(len(maps)), index],
            "shift": offset / glance.PATCH,
            "frames": np.fromiter(frames, object),
        }

    def observe(self, state: State, look: Look) -> Array:
        columns = state["status"], look["match"], look["shift"], state["fit"], state["box"]
        rows = [
            features(Status(*status), match, math.hypot(*shift), math.hypot(*fit), box[2] * box[3])
            for status, match, shift, fit, box in zip(*(column.tolist() for column in columns), strict=True)
        ]
        return np.minimum(np.maximum(np.array(rows, np.float32), -1), 1)

    def commit(self, state: State, look: Look, hyperparameters: Array) -> State:
        if len(hyperparameters) == 1:
            return _Step(self, state, look, hyperparameters[0]).run()
        rows = [slice(row, row + 1) for row in range(len(hyperparameters))]
        return joined([self.commit(take(state, row), take(look, row), hyperparameters[row]) for row in rows])
