"""Which plots a comparison gets."""

from typing import Any

import numpy as np

from hpenv.data import otb
from hpenv.experiments.evaluation.comparison import Comparison
from hpenv.experiments.evaluation.protocols import long_term
from hpenv.experiments.evaluation.protocols.base import AUC, NORMALISED_PRECISION, PRECISION, mean_curves
from hpenv.experiments.evaluation.toolkits import THRESHOLDS
from hpenv.experiments.report import glossary
from hpenv.experiments.report.plots import Line, Plot
from hpenv.experiments.report.tables import ranked, titles

CONFIDENCE_BINS = 10
_SCORE_TITLES = {measure.name: measure.title for measure in (AUC, PRECISION, NORMALISED_PRECISION)}
_NEAR = "The share of frames whose centre is at most this far from the true one."
_CURVES = {
    "success": ("Success", "Overlap threshold", "auc", "The share of frames whose IoU is above each threshold."),
    "precision": ("Precision", "Centre error, pixels", "precision", _NEAR),
    "normalised_precision": ("Normalised precision", "Centre error, target sizes", "normalised_precision", _NEAR),
}


def method_line(comparison: Comparison, method: str, x: Any, y: Any, score: float | None = None) -> Line:
    label = method if score is None else f"{method} [{score:.3f}]"
    return Line(label, list(comparison.records).index(method), np.array(x, float), np.array(y, float))


def _curve_plot(comparison: Comparison, curve: str, group: str | None = None) -> Plot:
    title, x_label, figure, meaning = _CURVES[curve]
    mask = comparison.groups[group] if group else np.ones(len(comparison.with_truth), bool)
    lines = []
    for method, seeds in comparison.scored.items():
        chosen = [one for seed in seeds for one, kept in zip(seed, mask, strict=True) if kept]
        score = float(np.mean([one.metrics[figure] for one in chosen]))
        lines.append((score, method_line(comparison, method, THRESHOLDS[curve], mean_curves(chosen)[curve], score)))
    title += (
        f": {otb.ATTRIBUTES.get(group, group)} ({mask.sum()})" if group else f" ({comparison.protocol.name.upper()})"
    )
    best_first = [line for _, line in sorted(lines, key=lambda pair: -pair[0])]
    note = "" if group else f"{meaning} The legend gives {_SCORE_TITLES[figure]}."
    return Plot(title, x_label, "Share of frames", best_first, (0, 1), note)


def _long_term_plots(comparison: Comparison) -> dict[str, Plot]:
    trade_offs, f_scores = [], []
    for method in ranked(comparison):
        precision, recall = np.mean([long_term.precision_and_recall(seed) for seed in comparison.scored[method]], 0)
        score = comparison.methods[method][comparison.measure]
        # No box reaches the first threshold. A method with no confidence is then one point.
        points = dict.fromkeys(zip(recall[1:], precision[1:], strict=True))
        x, y = zip(*points, strict=True)
        trade_offs.append(method_line(comparison, method, x, y, score))
        ranks = np.linspace(0, 1, len(recall))
        f_scores.append(method_line(comparison, method, ranks, long_term.f_scores(precision, recall), score))
    legend = "The legend gives the highest F-score."
    return {
        "precision_recall": Plot(
            "Tracking precision and recall",
            "Recall",
            "Precision",
            trade_offs,
            (0, 1),
            f"Each point of a line is one confidence threshold. {legend}",
        ),
        "f_score": Plot(
            "F-score",
            "Rank of the threshold",
            "F-score",
            f_scores,
            (0, 1),
            f"The threshold falls from the method's highest confidence, at 0, to its lowest, at 1. {legend}",
        ),
    }


def headline_plots(comparison: Comparison) -> dict[str, Plot]:
    methods, measure = comparison.methods, comparison.measure
    lines = []
    for method in ranked(comparison):
        scored = [one for seed in comparison.scored[method] for one in seed]
        if (curve := comparison.protocol.expected_overlap(scored)) is not None:
            lines.append(method_line(comparison, method, np.arange(len(curve)), curve, methods[method][measure]))
    if lines:
        note = f"A failed run counts as zero from then on. The legend gives {titles(comparison)[measure]}."
        plots = {"eao": Plot("Expected overlap", "Run length, frames", "Mean overlap", lines, (0, 1), note)}
    elif isinstance(comparison.protocol, long_term.LongTerm):
        plots = _long_term_plots(comparison)
    else:
        plots = {name: _curve_plot(comparison, name) for name in _CURVES}
    for name, against in {"speed": "fps", "accuracy_robustness": "robustness"}.items():
        known = [method for method in ranked(comparison) if methods[method].get(against) is not None]
        if len(known) > 1:
            shown = "accuracy" if "accuracy" in titles(comparison) else measure
            dots = [
                method_line(comparison, method, [methods[method][against]], [methods[method][shown]])
                for method in known
            ]
            title = f"Accuracy against {name.rpartition('_')[2]}"
            labels = titles(comparison)[against], titles(comparison)[shown]
            plots[name] = Plot(title, *labels, dots, (0, 1), "Each dot is a method.")
    return plots


def group_plots(comparison: Comparison) -> list[Plot]:
    if comparison.measure != "auc":
        return []
    return [
        _curve_plot(comparison, "success", group)
        for group, mask in comparison.groups.items()
        if group in otb.ATTRIBUTES or not mask.all()
    ]


def behaviour_plots(comparison: Comparison) -> list[Plot]:
    """Each hyperparameter against the tracker's confidence, in the first seed's first pass."""
    lines: dict[str, list[Line]] = {}
    for method, seeds in comparison.records.items():
        traces = [record.traces for record in seeds[0] if record.traces]
        joined = {name: np.concatenate([trace[name] for trace in traces]) for name in (traces[0] if traces else ())}
        confidence = joined.pop("confidence", np.empty(0))
        order = np.argsort(confidence)[: np.isfinite(confidence).sum()]
        if len(order) >= CONFIDENCE_BINS:
            bins = np.array_split(order, CONFIDENCE_BINS)
            for name, values in joined.items():
                x, y = ([series[rows].mean(dtype=float) for rows in bins] for series in (confidence, values))
                lines.setdefault(name, []).append(method_line(comparison, method, x, y))
    varied = any(np.ptp(line.y) > 1e-6 for group in lines.values() for line in group)
    return [
        Plot(glossary.title(name), "Confidence", "Mean value", group, note=glossary.TRACES.get(name, ""))
        for name, group in (lines.items() if varied else ())
    ]
