"""Running the supplement's experiments. Each returns its part of the report."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from hpenv.arrays import Array
from hpenv.data import Sequence
from hpenv.errors import InputError
from hpenv.experiments.evaluation import statistics
from hpenv.experiments.evaluation.comparison import Comparison
from hpenv.experiments.evaluation.datasets import run_methods
from hpenv.experiments.evaluation.methods import Method
from hpenv.experiments.evaluation.protocols.base import Protocol
from hpenv.experiments.evaluation.protocols.otb import Quarters
from hpenv.experiments.jobs import Workers
from hpenv.experiments.report import figures, tables
from hpenv.experiments.report.page import Section
from hpenv.experiments.report.plots import Line, Plot
from hpenv.experiments.supplement.ablations import ABLATIONS
from hpenv.experiments.supplement.losses import KINDS, UPDATES, losses_over_time
from hpenv.experiments.training.metatrain.recipe import MetaRecipe, metatrain
from hpenv.experiments.training.runs import distinct_names
from hpenv.trackers.roam.samples import SAMPLES
from hpenv.trackers.roam.tracker import UPDATE_EVERY

SGD_STEPS = (2, 4, 8, 16, 32)
SGD_RATES = tuple(2.5e-5 * 2.0**power for power in range(-4, 9))
FIRST_RATES = (1e-4, 2e-4, 4e-4)
LEARNED = ("roam", "roam++")
OUTPUTS = ("test", "vot", "weights")


def sgd(steps: int, rate: float) -> str:
    return f"roam-sgd{steps}@{rate:g}"


@dataclass
class Study:
    out: Path
    workers: Workers
    weights: str | None
    val: list[Sequence]
    test: list[Sequence]
    vot_protocol: Protocol

    def _compare(self, part: str, methods: dict[str, Method]) -> Comparison:
        sequences, protocol = self.test, self.vot_protocol if part == "vot" else Quarters()
        folders = {name: self.out / part / folder for name, folder in distinct_names(methods).items()}
        found = run_methods({folders[name]: one for name, one in methods.items()}, sequences, protocol, self.workers)
        records = {name: [found[folder]] for name, folder in folders.items()}
        return Comparison(part, sequences, protocol, records)

    def _method(self, tracker: str) -> Method:
        return Method(tracker, "default", self.weights)

    def _losses(self, trackers: list[str], sequences: list[Sequence]) -> tuple[Array, Array]:
        """`losses_over_time` for each sequence that is long enough for an update, and its video."""
        losses = np.array(self.workers.map(losses_over_time, [(trackers, self.weights, one) for one in sequences]))
        long_enough = ~np.isnan(losses[:, 0, 0, 0])
        return losses[long_enough], np.array([one.video for one in sequences])[long_enough]

    def tune_sgd(self) -> tuple[dict[int, float], Section]:
        """The best rate for each number of steps. The search widens until that has a tried rate on both sides."""
        scores: dict[int, dict[float, float]] = {steps: {} for steps in SGD_STEPS}
        wanted = [(steps, rate) for steps in SGD_STEPS for rate in FIRST_RATES]
        while wanted:
            losses = self._losses([sgd(*pair) for pair in wanted], self.val)[0]
            if not len(losses):
                raise InputError(f"--val: no sequence has the {1 + 2 * SAMPLES} boxes that one update needs")
            meta_losses = np.nanmean(losses[:, :, KINDS.index("meta_loss")], 2).mean(0)
            for (steps, rate), loss in zip(wanted, meta_losses.tolist(), strict=True):
                scores[steps][rate] = loss
            best = {steps: min(tried, key=tried.__getitem__) for steps, tried in scores.items()}
            wanted = [
                (steps, near)
                for steps, rate in best.items()
                for near in (rate / 2, rate * 2)
                if near in SGD_RATES and near not in scores[steps]
            ]
        rates = sorted({rate for tried in scores.values() for rate in tried})
        rows = [
            [f"SGD-{steps}", *(f"{tried[rate]:.3f}" if rate in tried else "" for rate in rates), f"{best[steps]:g}"]
            for steps, tried in scores.items()
        ]
        table = tables.Table(["Method", *(f"{rate:g}" for rate in rates), "Chosen"], rows)
        note = "The meta loss on the validation video at each rate. AUC is too flat and too noisy to choose by."
        return best, Section("sgd_rates", "SGD's rate", note, table, {f"SGD-{n}": rate for n, rate in best.items()})

    def optimizers(self, rates: dict[int, float]) -> Section:
        methods = {name: self._method(name) for name in LEARNED}
        methods |= {f"SGD-{steps}": self._method(sgd(steps, rate)) for steps, rate in rates.items()}
        note = "The SGD rows are roam's model from the same first frame, updated by that many plain steps."
        comparison = replace(self._compare("test", methods), reference="roam")
        return _accuracy("optimizers", "Speed and accuracy", note, comparison)

    def ablations(self) -> Section:
        methods = {name: self._method(name) for name in LEARNED}
        methods |= {name: self._method(f"{kind.__module__}:{kind.__name__}") for name, kind in ABLATIONS.items()}
        comparison = self._compare("test", methods)
        section = _accuracy("ablations", "Ablations", "Each variant uses the same weights.", comparison)
        section.verdicts = []
        for whole in LEARNED:
            own = {name: runs for name, runs in comparison.records.items() if name.partition(",")[0] == whole}
            part = replace(comparison, records=own, reference=whole)
            section.verdicts += tables.verdicts(part)
            for name, found in part.methods.items():
                section.figures[name]["versus"] = found.get("versus", {})
        return section

    def losses(self, rate: float) -> Section:
        names = {"roam": "roam", "SGD-2": sgd(2, rate)}
        losses, videos = self._losses([*names.values()], self.test)
        note = (
            "The response's loss after two steps: on the five frames just learned, and on the five that follow. "
            f"Both see the same crops and true boxes, for up to {UPDATES} updates a sequence."
        )
        section = Section("losses", "Update loss and meta loss", note, tables.Table(["Method"], []), {})
        if not len(losses):
            return section
        means, reached = np.nanmean(losses, 3), np.flatnonzero(~np.isnan(losses[:, 0, 0]).all(0))
        section.figures = {
            name: dict(zip(KINDS, row, strict=True)) for name, row in zip(names, means.mean(0).tolist(), strict=True)
        }
        titles = [kind.replace("_", " ").capitalize() for kind in KINDS]
        rows = [[name, *(f"{value:.3f}" for value in row.values())] for name, row in section.figures.items()]
        section.table, curves = tables.Table(["Method", *titles], rows), np.nanmean(losses[..., reached], 0)
        for kind, title in enumerate(titles):
            lines = [Line(name, n, (reached + 1) * UPDATE_EVERY, curves[n, kind]) for n, name in enumerate(names)]
            section.plots.append(Plot(title, "Frame", "Mean over sequences", lines))
            lead = means[:, 0, kind] - means[:, 1, kind]
            low, high = statistics.interval(statistics.resampled_means(lead[None], videos))
            section.verdicts.append(
                f"{title}, roam less SGD-2: {lead.mean():+.3f} (95% interval {low:+.3f} to {high:+.3f}); "
                f"lower on {(lead < 0).sum()} of {len(lead)} sequences."
            )
        return section

    def vot(self, recipes: dict[str, MetaRecipe]) -> Section:
        folders = {name: self.out / "weights" / folder for name, folder in distinct_names(recipes).items()}
        self.workers.map(metatrain, [(recipe, folders[name]) for name, recipe in recipes.items()])
        methods = {name: self._method(name) for name in LEARNED}
        for data, folder in folders.items():
            methods |= {f"{name}, on {data}": Method(name, "default", str(folder)) for name in LEARNED}
        comparison = self._compare("vot", methods)
        note = (
            "The test video under VOT's rules. A row that names a training set was meta-trained anew on it, "
            f"for {next(iter(recipes.values())).steps} clips; the backbone stays the same."
        )
        plots = figures.headline_plots(comparison)
        table, found = tables.ranking(comparison), _brief(comparison)
        return Section(
            "vot", "VOT and the training set", note, table, found, [plots["eao"], plots["accuracy_robustness"]]
        )


def _accuracy(name: str, title: str, note: str, comparison: Comparison) -> Section:
    first_runs = {
        method: [[replace(record, runs=record.runs[:1]) for record in seed] for seed in seeds]
        for method, seeds in comparison.records.items()
    }
    one_pass, found = replace(comparison, records=first_runs).methods, _brief(comparison)
    table, plots = tables.ranking(comparison), figures.headline_plots(comparison)
    table.header.append("AUC, one pass")
    for row in table.rows:
        found[row[0]]["auc_one_pass"] = one_pass[row[0]]["auc"]
        row.append(f"{one_pass[row[0]]['auc']:.4f}")
    note += " Scores are over four starts a sequence: the first frame and each later quarter."
    return Section(name, title, note, table, found, [plots["success"], plots["speed"]], tables.verdicts(comparison))


def _brief(comparison: Comparison) -> dict[str, Any]:
    return {name: dict(found) for name, found in comparison.methods.items()}
