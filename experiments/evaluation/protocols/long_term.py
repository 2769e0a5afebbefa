"""VOT's long-term protocol (Lukežič and others): one pass, in which a tracker must tell when the target is gone."""

from typing import Any

import numpy as np

from hpenv.arrays import Array
from hpenv.data import Sequence
from hpenv.experiments.evaluation.protocols.base import Measure, Protocol, Scored
from hpenv.experiments.evaluation.protocols.vot_measures import overlaps
from hpenv.experiments.evaluation.records import Record, Run

THRESHOLD_COUNT = 100
MEASURES = (
    Measure("f_score", "F-score", "The harmonic mean of tracking precision and recall, at the method's threshold."),
    Measure(
        "tracking_precision",
        "Tracking precision",
        "The mean overlap of the boxes whose confidence reaches the threshold. With no target, a box has none.",
    ),
    Measure(
        "tracking_recall",
        "Tracking recall",
        "The mean overlap over the frames that have a target. A box whose confidence is under the threshold has none.",
    ),
    Measure("confidence_threshold", "Threshold", "The confidence that gives the highest F-score over all sequences."),
)


class LongTerm(Protocol):
    """Its tallies have a column for each threshold. The rows are precision, recall, and the number of sequences."""

    needs_truth = False
    uses_confidence = True

    @property
    def measures(self) -> tuple[Measure, ...]:
        return MEASURES

    def score_all(self, sequences: list[Sequence], records: list[Record]) -> list[Scored]:
        """The thresholds, and which is the best, depend on all the sequences."""
        if not (scored := super().score_all(sequences, records)):
            return []
        pooled = np.concatenate([_confidence(one.record, run) for one in scored for run in one.record.runs])
        thresholds = _thresholds(pooled)
        for one in scored:
            curves = [_precision_and_recall(one.sequence, one.record, run, thresholds) for run in one.record.runs]
            one.tallies = np.vstack([np.mean(curves, 0), np.ones(THRESHOLD_COUNT)])
            one.curves["confidence_threshold"] = thresholds
        best = f_scores(*precision_and_recall(scored)).argmax()
        for one in scored:
            precision, recall = one.tallies[:2, best]
            values = f_scores(precision, recall), precision, recall
            one.metrics |= {measure.name: float(value) for measure, value in zip(MEASURES, values, strict=False)}
        return scored

    def combine(self, tallies: Array) -> Array:
        means = tallies / tallies[..., 2:, :]
        return f_scores(means[..., 0, :], means[..., 1, :]).max(-1)

    def overall(self, scored: list[Scored]) -> dict[str, Any]:
        threshold = scored[0].curves["confidence_threshold"][f_scores(*precision_and_recall(scored)).argmax()]
        is_known = np.isfinite(threshold) and any(one.record.has_confidence for one in scored)
        return super().overall(scored) | {"confidence_threshold": float(threshold) if is_known else None}

    def rules(self, sequences: list[Sequence]) -> list[str]:
        return [
            "VOT's long-term measures: precision and recall are averaged over sequences, and each method has one "
            "confidence threshold for all of them. A tracker with no score of its own has a confidence of 0 while it "
            "reports a loss, and 1 otherwise."
        ]

    def remarks(self, method: str, records: list[Record]) -> list[str]:
        if any(record.has_confidence for record in records):
            return []
        return [f"{method} has no confidence, so each of its boxes counts as saying that the target is there."]


def precision_and_recall(scored: list[Scored]) -> Array:
    """(2, thresholds), from the highest threshold down: the means over the sequences."""
    return np.mean([one.tallies[:2] for one in scored], 0)


def f_scores(precision: Array, recall: Array) -> Array:
    return 2 * precision * recall / np.maximum(precision + recall, 1e-12)


def _confidence(record: Record, run: Run) -> Array:
    """With none, the toolkit gives every frame 0."""
    confidence = record.confidence_of(run)
    return np.zeros(len(run.boxes)) if confidence is None else confidence


def _thresholds(confidence: Array) -> Array:
    """As the toolkit picks them: one that no box reaches, evenly spaced ranks, and one that every box reaches."""
    falling = -np.sort(-confidence[~np.isnan(confidence)])
    lowest, inner = falling.min(initial=np.inf), THRESHOLD_COUNT - 2
    if len(falling) > inner:
        margin = len(falling) // inner
        falling = falling[np.linspace(margin, len(falling) - margin, inner).round().astype(int)]
    return np.concatenate([[np.inf], falling, np.full(THRESHOLD_COUNT - 1 - len(falling), lowest)])


def _precision_and_recall(sequence: Sequence, record: Record, run: Run, thresholds: Array) -> Array:
    overlap = np.nan_to_num(overlaps(run.boxes, sequence, run.frames, record.extent))
    # An empty row says that the target is absent. The toolkit would give it an overlap of 1 where that is true,
    # and so a recall that can pass 1.
    has_box = ~np.isnan(run.boxes[:, 0])
    overlap[0], has_box[0] = 0, True  # the toolkit saves no box for the first frame, and counts it all the same
    reported = (_confidence(record, run) >= thresholds[:, None]) & has_box
    counts, sums = reported.sum(1), np.where(reported, overlap, 0).sum(1)
    return np.array([np.where(counts, sums / np.maximum(counts, 1), 1), sums / sequence.present.sum()])
