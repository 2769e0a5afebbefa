"""`hpenv.evaluate`, `hpenv.score` and `hpenv.compare`. The commands of those names call these."""

import os
import sys
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from threading import Thread
from types import ModuleType
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from hpenv.acting import LoadedPolicy, ModelPolicy, Transformed, fitted, require_view, view_for
from hpenv.data import Sequence, open_dataset
from hpenv.data.generated import generated_dataset
from hpenv.env_view import EnvView
from hpenv.errors import InputError
from hpenv.experiments.evaluation import confidence_files, saved_runs
from hpenv.experiments.evaluation.comparison import Comparison
from hpenv.experiments.evaluation.datasets import run_methods
from hpenv.experiments.evaluation.methods import Method, name_of
from hpenv.experiments.evaluation.protocols import choose_protocol
from hpenv.experiments.evaluation.protocols.base import Protocol
from hpenv.experiments.evaluation.protocols.got10k import Got10k
from hpenv.experiments.evaluation.results import Evaluation, shown_call
from hpenv.experiments.evaluation.selection import chosen, folder_name, require_truth
from hpenv.experiments.evaluation.truth import open_truth
from hpenv.experiments.jobs import Workers
from hpenv.experiments.report import page
from hpenv.experiments.training.runs import claim
from hpenv.external import is_external
from hpenv.files import digest
from hpenv.onnx_policy import OnnxPolicy
from hpenv.plugins import code_digest
from hpenv.policies import default_tracker, load_policy
from hpenv.trackers import make_tracker

PathLike = str | os.PathLike[str]
GENERATED = "Generated video"


def evaluate(
    data: PathLike | list[Sequence] | None = None,
    tracker: Any = None,
    policy: Any = "best",
    *,
    env: Any = None,
    protocol: str | Protocol | None = None,
    weights: PathLike | None = None,
    sequences: list[str] | None = None,
    vot_year: int | None = None,
    out: PathLike | None = None,
    workers: int | Workers = 1,
    command: str | None = None,
) -> Evaluation:
    """Run a tracker through annotated video, and score it.

    Args:
        data: A dataset's folder or one video. None takes the test split of generated video: `env`'s own, if given.
        tracker: A tracker's name, or any class or object with `init(frame, box)` and `update(frame)`.
            None takes the tracker of `env` or of the policy, else the most accurate embedded one.
        policy: A shipped name, an ONNX file, one of our agents, an SB3 model, or a function from one
            observation to an action.
        env: The id or environment whose observations the policy expects, where the policy does not say.
            Its wrappers, such as VecNormalize, are applied. A function without it gets those of `SiamHP-v0`.
        protocol: A protocol's name, or one of your own. None takes the benchmark's own, else "ope".
        weights: The tracker's weights.
        sequences: Only these names, or a subset: "OTB-2013", "OTB-50", "OTB-100" or "NfS-240".
        vot_year: Whose protocol and EAO lengths "vot" takes, where the data does not show it.
        out: A folder for the boxes, summary and report, from which an interrupted run resumes.
        workers: Processes. A tracker or policy that is given as an object always runs in this one.
        command: What the report gives as the way to make it again, in place of this call.
    """
    view = view_for(policy, require_view(env))
    method = _method(tracker, policy, weights, view)
    everything, source = _open(data, view)
    kept = chosen(everything, sequences)
    rules = protocol if isinstance(protocol, Protocol) else choose_protocol(protocol, kept, source, vot_year)
    shown = {"tracker": method.tracker, "policy": policy, "env": env, "protocol": rules.name, "weights": weights}
    call = command or shown_call("evaluate", data, **shown, sequences=sequences, vot_year=vot_year)
    is_portable = method.is_named and code_digest(rules) == digest()
    settings = {
        "method": method.identity(),
        "protocol": rules.name,
        "data": os.path.abspath(data) if isinstance(data, str | os.PathLike) else digest([s.name for s in everything]),
    }
    with nullcontext(out) if out is not None else tempfile.TemporaryDirectory() as place:
        folder = Path(place)
        outputs = (*page.OUTPUTS, "boxes", confidence_files.FOLDER, "records", *Got10k.outputs, *rules.outputs)
        with claim(folder, "evaluate", settings, tuple(dict.fromkeys(outputs)), set_aside=True):
            page.withdraw(folder)
            for name in rules.outputs:
                (folder / name).unlink(missing_ok=True)
            with _pool(workers if is_portable else 1) as pool:
                if out is not None and min(pool.count, len(kept)) > 1:  # while it waits, it can load the slow library
                    Thread(target=import_module, args=["matplotlib.backends.backend_pdf"]).start()
                records = run_methods({folder: method}, kept, rules, pool)[folder]
            left_out = len(everything) - len(kept)
            comparison = Comparison(source, kept, rules, {method.label: [records]}, left_out=left_out, command=call)
            if out is not None:
                rules.write_outputs(folder, kept, records)
                page.publish(comparison, folder, f"Evaluation of {method.label}")
    return Evaluation(comparison)


def score(
    truth: PathLike,
    *results: PathLike,
    protocol: str | None = None,
    sequences: list[str] | None = None,
    vot_year: int | None = None,
    out: PathLike | None = None,
    command: str | None = None,
) -> Comparison:
    """Score saved runs, a folder for each tracker. With no protocol named, the files and the data show which."""
    everything, paths, source = open_truth(Path(truth)), list(map(Path, results)), folder_name(truth)
    kept = require_truth(chosen(everything, sequences))
    folders = [saved_runs.SavedRuns(path, everything, alone=len({one.video for one in kept}) == 1) for path in paths]
    rules = saved_runs.protocol_for(protocol, folders, kept, source, vot_year)
    names = [folder_name(path.parent if path.name == "boxes" else path) for path in paths]
    labels = names if len(set(names)) == len(names) else list(map(str, paths))
    records = {label: [folder.records(kept, rules)] for label, folder in zip(labels, folders, strict=True)}
    call = command or shown_call("score", truth, *results, protocol=rules.name, sequences=sequences, vot_year=vot_year)
    comparison = Comparison(source, kept, rules, records, left_out=len(everything) - len(kept), command=call)
    inputs = [os.path.abspath(path) for path in (truth, *results)]
    return _published(comparison, out, "score", {"inputs": inputs, "protocol": rules.name}, "Scores")


def compare(
    results: Mapping[str, Evaluation | list[Evaluation]], out: PathLike | None = None, reference: str | None = None
) -> Comparison:
    """Put methods side by side. Each name has one result of `evaluate` for each of its seeds.

    Each is measured against `reference`; without one, against those named "default" and "tuned", or else the best.
    `print` shows the table and the verdicts, and `out` gets the summary and the report.
    """
    seeds = {name: [given] if isinstance(given, Evaluation) else list(given) for name, given in results.items()}
    if not seeds or not all(group and all(isinstance(one, Evaluation) for one in group) for group in seeds.values()):
        raise InputError("compare takes a dict from each method's name to a list of results of hpenv.evaluate")
    if reference is not None and reference not in seeds:
        raise InputError(f"the reference {reference!r} is none of the methods: {', '.join(seeds)}")
    first = next(iter(seeds.values()))[0].comparison
    for name, group in seeds.items():
        for result in group:
            _require_same_test(name, result.comparison, first)
    records = {name: [result.records for result in group] for name, group in seeds.items()}
    listed = "".join(
        f"    {name!r}: [{', '.join(one.comparison.command for one in group)}],\n" for name, group in seeds.items()
    )
    comparison = replace(first, records=records, reference=reference, command=f"hpenv.compare({{\n{listed}}})")
    boxes = (run.boxes.tobytes() for group in records.values() for seed in group for r in seed for run in r.runs)
    return _published(comparison, out, "compare", {"results": digest(list(records), *boxes)}, "Comparison")


def _require_same_test(name: str, ours: Comparison, first: Comparison) -> None:
    if ours.protocol.name != first.protocol.name:
        raise InputError(
            f"{name}: was run under {ours.protocol.name}, and the first result under {first.protocol.name}"
        )
    same = len(ours.sequences) == len(first.sequences) and all(
        one.name == other.name and np.array_equal(one.boxes, other.boxes, equal_nan=True)
        for one, other in zip(ours.sequences, first.sequences, strict=True)
    )
    if not same:
        raise InputError(f"{name}: was run on other sequences than the first result; give both the same data and env")


def _published(
    comparison: Comparison, out: PathLike | None, command: str, settings: dict[str, Any], title: str
) -> Comparison:
    if out is not None:
        with claim(Path(out), command, settings, page.OUTPUTS, set_aside=True):
            page.withdraw(Path(out))
            page.publish(comparison, Path(out), title)
    return comparison


def _method(tracker: Any, policy: Any, weights: PathLike | None, view: EnvView | None) -> Method:
    if isinstance(policy, LoadedPolicy):
        tracker, policy = tracker or policy.env_arguments["tracker"], policy.source
    policy = os.fspath(policy) if isinstance(policy, os.PathLike) else policy
    if tracker is None:
        tracker = default_tracker(policy, view.config.tracker if view else None)
    elif not (isinstance(tracker, str) or is_external(tracker)):
        raise InputError(f"a tracker is a name, or has init(frame, box) and update(frame); not {tracker!r}")
    if weights is None and view and tracker == view.config.tracker:
        weights = view.config.weights
    method = Method(tracker, policy, None if weights is None else os.fspath(weights))
    if not method.takes_policy or policy in ("random", "oracle") or (isinstance(policy, str) and not view):
        return method
    made = make_tracker(tracker, method.weights)
    if isinstance(policy, str):
        loaded = load_policy(policy, tracker, made)
        if not (view and isinstance(loaded, OnnxPolicy)) or loaded.knows_its_env:
            return method
        return replace(method, policy=Transformed(fitted(loaded, view, policy), view, name_of(policy)))
    model = ModelPolicy(policy, view, len(made.hyperparameters))
    return replace(method, policy=Transformed(model, view, name_of(policy)))


def _open(data: PathLike | list[Sequence] | None, view: EnvView | None) -> tuple[list[Sequence], str]:
    """The sequences, and what the report calls them."""
    if data is None:
        test = replace(view.config, data=None, split="test").sampler.sequences if view else generated_dataset("test")
        return list(test), GENERATED
    if not isinstance(data, list):
        return open_dataset(data), folder_name(data)
    if not data or len({sequence.name.casefold() for sequence in data}) < len(data):
        raise InputError("data must hold at least one sequence, and no two of the same name")
    return data, "Given sequences"


@contextmanager
def _pool(workers: int | Workers) -> Iterator[Workers]:
    """A new process would first run the user's whole script again, so it is not told that there is one."""
    script = sys.modules["__main__"]
    pool = Workers(workers) if isinstance(workers, int) else workers
    if pool.count > 1:
        sys.modules["__main__"] = ModuleType("__main__")
    try:
        with threadpool_limits(1, "blas"), pool if isinstance(workers, int) else nullcontext():
            yield pool
    finally:
        sys.modules["__main__"] = script
