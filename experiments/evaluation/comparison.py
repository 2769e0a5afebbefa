"""Methods side by side on one dataset: what summary.json and the report are made from."""

from dataclasses import dataclass, field
from functools import cached_property
from importlib import metadata
from itertools import combinations
from typing import Any

import numpy as np

from hpenv.arrays import Array
from hpenv.data import Sequence, otb
from hpenv.experiments.evaluation import statistics
from hpenv.experiments.evaluation.protocols.base import Protocol, Scored
from hpenv.experiments.evaluation.records import Record

FORMAT = 1
OPPONENTS = ("default", "tuned")
JOINER = " + "  # between a tracker and its policy
_PUBLISHED_SIZES = {"GOT-10k_Val": 180, "GOT-10k_Test": 180, "GOT-10k_Train": 9335}


@dataclass(repr=False)
class Comparison:
    source: str
    sequences: list[Sequence]
    protocol: Protocol
    records: dict[str, list[list[Record]]]  # method, seed, sequence
    training: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # method, seed: its progress
    left_out: int = 0  # sequences of the folder that were not asked for
    reference: str | None = None  # what methods are measured against; else the default and tuned, or the best
    reference_gains: dict[str, float] = field(default_factory=dict)  # baselines' gains on the validation clips
    trained_on: dict[str, str] = field(default_factory=dict)  # the agents' "env", "reward", "observation" and "data"
    command: str = ""  # the command or Python call that makes this again
    version: str = field(default_factory=lambda: metadata.version("hpenv"))

    @cached_property
    def scored(self) -> dict[str, list[list[Scored]]]:
        return {
            name: [self.protocol.score_all(self.sequences, records) for records in seeds]
            for name, seeds in self.records.items()
        }

    @cached_property
    def with_truth(self) -> list[Sequence]:
        return [one.sequence for one in next(iter(self.scored.values()))[0]]

    @cached_property
    def groups(self) -> dict[str, Array]:
        """OTB's subsets and attributes, as masks over `with_truth`."""
        entries = [otb.lookup(one.name, len(one.boxes)) if one.benchmark == "otb" else None for one in self.with_truth]
        tags = [(*entry.subsets, *entry.attributes) if entry else () for entry in entries]
        masks = {
            name: np.array([name in own for own in tags]) for name in ("OTB-2013", "OTB-50", "OTB-100", *otb.ATTRIBUTES)
        }
        return {name: mask for name, mask in masks.items() if mask.any()}

    @cached_property
    def coverage(self) -> str:
        """Which part of which benchmark this is."""
        count = len(self.sequences)
        parts = [
            f"{count} sequence{'s' * (count != 1)}"
            + (f" of the {count + self.left_out} in the folder" if self.left_out else "")
        ]
        for name in self.groups.keys() - otb.ATTRIBUTES.keys():
            parts.append(
                f"{self.groups[name].sum()} of the {sum(name in e.subsets for e in otb.entries().values())} in {name}"
            )
        for prefix, size in _PUBLISHED_SIZES.items():
            if found := sum(sequence.name.startswith(prefix) for sequence in self.sequences):
                parts.append(f"{found} of the {size} in {prefix}")
        if unscored := count - len(self.with_truth):
            parts.append(f"{unscored} with no truth, tracked but not scored")
        return "; ".join([parts[0], *sorted(parts[1:])])

    @property
    def measure(self) -> str:
        """The figure that intervals and verdicts are about."""
        return self.protocol.headline.name

    @property
    def sequence_measure(self) -> str:
        """What stands for it on a single sequence."""
        return self.protocol.sequence_headline.name

    @property
    def seeds(self) -> dict[str, int]:
        return {name: len(seeds) for name, seeds in self.records.items()}

    @cached_property
    def rules(self) -> list[str]:
        """Whose rules the scores follow, in sentences."""
        if not self.with_truth:
            return []
        remarks = (one for name, seeds in self.records.items() for one in self.protocol.remarks(name, seeds[0]))
        return [*self.protocol.rules(self.with_truth), *remarks]

    def scores(self, method: str, figure: str) -> Array:
        """(seeds, sequences)"""
        return np.array([[one.metrics[figure] for one in seed] for seed in self.scored[method]], float)

    @cached_property
    def _draws(self) -> Array | None:
        """One video gives no interval."""
        videos = [sequence.video for sequence in self.with_truth]
        return statistics.sequence_draws(np.array(videos)) if len(set(videos)) > 1 else None

    def _stream(self, method: str) -> int:
        return list(self.records).index(method)

    @cached_property
    def probability_of_improvement(self) -> dict[str, dict[str, dict[str, Any]]]:
        """[a][b] is the chance that a seed of a beats a seed of b on a sequence: "probability", and its "interval"."""
        found: dict[str, dict[str, dict[str, Any]]] = {name: {} for name in self.records}
        draws = np.ones((statistics.RESAMPLES, len(self.with_truth))) if self._draws is None else self._draws
        for one, other in combinations(self.records if self.with_truth else (), 2):
            ours, theirs = (self.scores(name, self.sequence_measure) for name in (one, other))
            streams = self._stream(one), self._stream(other)
            chance, drawn = statistics.probability_of_improvement(ours, theirs, draws, streams)
            for a, b, estimate, values in ((one, other, chance, drawn), (other, one, 1 - chance, 1 - drawn)):
                interval = None if self._draws is None else statistics.interval(values)
                found[a][b] = {"probability": estimate, "interval": interval}
        return found

    @cached_property
    def methods(self) -> dict[str, dict[str, Any]]:
        """Each method's measures, averaged over its seeds, with intervals and verdicts."""
        methods = {name: self._metrics(name) for name in self.records}
        if self._draws is None or any(metrics[self.measure] is None for metrics in methods.values()):
            return methods
        resampled = {}
        for name, seeds in self.scored.items():
            tallies = np.array([[one.tallies for one in seed] for seed in seeds])
            resampled[name] = statistics.resampled(tallies, self.protocol.combine, self._draws, self._stream(name))
        best = max(methods, key=lambda name: methods[name][self.measure])
        for name, metrics in methods.items():
            metrics[f"{self.measure}_interval"], metrics["versus"] = statistics.interval(resampled[name]), {}
            for opponent in self._opponents(name, best):
                difference = metrics[self.measure] - methods[opponent][self.measure]
                bounds = statistics.interval(resampled[name] - resampled[opponent])
                metrics["versus"][opponent] = {
                    "difference": difference,
                    "interval": bounds,
                    "verdict": statistics.verdict(difference, *bounds),
                    # One seed shows nothing of how another training run would do.
                    "speaks_of": "algorithm" if self.seeds[name] > 1 else "policy",
                    "probability_of_improvement": self.probability_of_improvement[name][opponent]["probability"],
                }
        return methods

    def _opponents(self, name: str, best: str) -> list[str]:
        *tracker, policy = name.split(JOINER)
        own = [other for kind in OPPONENTS if (other := JOINER.join([*tracker, kind])) in self.records]
        opponents = [self.reference] if self.reference else [] if policy == "default" else own or [best]
        return [other for other in opponents if other != name]

    @property
    def rows(self) -> list[dict[str, Any]]:
        """A dict a method, ready for pandas."""
        return [
            {"method": name} | {key: value for key, value in metrics.items() if not isinstance(value, dict)}
            for name, metrics in self.methods.items()
        ]

    def __repr__(self) -> str:
        """The ranking and the verdicts, as text."""
        from hpenv.experiments.report import tables  # which is made from this class

        table = tables.ranking(self)
        widths = [max(map(len, column)) for column in zip(table.header, *table.rows, strict=True)]
        lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in (table.header, *table.rows)]
        return "\n".join([*lines, *tables.verdicts(self)])

    def _metrics(self, method: str) -> dict[str, Any]:
        timed = [
            (sum(len(run.boxes) - 1 for run in r.runs), r.fps) for seed in self.records[method] for r in seed if r.fps
        ]
        fps = sum(frames for frames, _ in timed) / sum(frames / rate for frames, rate in timed) if timed else None
        seeds = self.scored[method]
        if not self.with_truth:
            return {"auc": None, "precision": None, "fps": fps, "sequences": {}}
        by_seed = [self.protocol.overall(seed) for seed in seeds]
        metrics: dict[str, Any] = _averaged(by_seed) | {"fps": fps, "seeds": len(seeds)}
        metrics[f"{self.measure}_by_seed"] = [seed[self.measure] for seed in by_seed]
        aucs, precisions = self.scores(method, "auc"), self.scores(method, "precision")
        metrics |= {"auc_iqm": statistics.interquartile_mean(aucs), "auc_by_seed": aucs.mean(1).tolist()}
        if runs := self.training.get(method):
            met = [point["iou"] for run in runs for point in run["curve"] if "iou" in point]
            metrics |= {"steps": runs[0]["steps"], "train_seconds": float(np.mean([run["seconds"] for run in runs]))}
            metrics["training_iou"] = float(np.mean(met)) if met else None
        for name, mask in self.groups.items():
            part = {
                "auc": float(aucs[:, mask].mean()),
                "precision": float(precisions[:, mask].mean()),
                "sequences": int(mask.sum()),
            }
            metrics.setdefault("attributes" if name in otb.ATTRIBUTES else "subsets", {})[name] = part
        metrics["sequences"] = {
            same[0].sequence.name: _averaged([one.metrics for one in same]) for same in zip(*seeds, strict=True)
        }
        return metrics

    def summary(self) -> dict[str, Any]:
        """With one method, its figures stand at the top level too."""
        about = {"format": FORMAT, "protocol": self.protocol.name, "data": self.source, "coverage": self.coverage}
        about |= {"measure": self.measure, "rules": self.rules, "command": self.command, "version": self.version}
        about |= self.protocol.about()
        if len(self.records) > 1:
            about["probability_of_improvement"] = self.probability_of_improvement
        if self.reference_gains:
            about["reference_gains"] = self.reference_gains
        if self.trained_on:
            about["trained_on"] = self.trained_on
        alone = next(iter(self.methods.values())) if len(self.methods) == 1 else {}
        return about | alone | {"methods": self.methods}


def _averaged(seeds: list[dict[str, Any]]) -> dict[str, Any]:
    if len(seeds) == 1:
        return dict(seeds[0])
    values = {name: [seed[name] for seed in seeds if seed[name] is not None] for name in seeds[0]}
    return {name: float(np.mean(known)) if known else None for name, known in values.items()}
