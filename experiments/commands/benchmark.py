"""`hpenv benchmark`"""

import os
import re
from argparse import Namespace
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Any

import numpy as np

from agents.learning.protocol import AGENTS, find_agent
from experiments.commands.options import eao_lengths, folder_name, problem_arguments
from experiments.console import progress_bar
from experiments.evaluation.comparison import Comparison
from experiments.evaluation.methods import Method
from experiments.evaluation.running import run_methods
from experiments.folders import claim
from experiments.jobs import Workers
from experiments.report import page
from experiments.training import PROGRESS, Recipe, train
from hpenv.data import Sequence, open_dataset
from hpenv.data.generated import generated_dataset
from hpenv.errors import InputError
from hpenv.files import read_json

ALWAYS = ("default", "random")
BASELINES = (*ALWAYS, "tuned", "oracle")
ABLATION = ("naf-plain", "naf-sl", "naf")
PRETRAINED = "pretrained:"


@dataclass
class _Fold:
    training: Any  # the environment's `data`
    held_out: list[Sequence]


def main(arguments: Namespace) -> None:
    out, problem = arguments.out, problem_arguments(arguments)
    names = [name for given in arguments.agents for name in (ABLATION if given == "ablation" else [given])]
    names = list(dict.fromkeys([*names, *ALWAYS]))
    learners = [name for name in names if _ready_policy(name) is None]
    for name in learners:
        if name not in AGENTS:
            find_agent(name)

    def folder(name: str, seed: int, fold: int) -> Path:
        return (
            out
            / "methods"
            / re.sub(r"[^\w.+-]", "_", name)
            / (f"seed-{seed}" + f"-fold-{fold}" * bool(arguments.folds))
        )

    def method(name: str, seed: int, fold: int) -> Method:
        policy = _ready_policy(name) or str(folder(name, seed, fold) / "policy.onnx")
        return Method(arguments.tracker, policy, arguments.weights)

    for name in {*names} - {*learners}:
        method(name, 0, 0).identity()  # a bad tracker or policy fails now, not after the training
    folds, source = _folds(arguments)
    sequences = [sequence for fold in folds for sequence in fold.held_out]
    if bare := next((sequence for sequence in sequences if not sequence.has_truth), None):
        raise InputError(f"{bare.annotation_path}: has only a first box, so it cannot be scored")
    claim(
        out,
        "benchmark",
        problem | {"steps": arguments.steps, "env": arguments.env, "folds": arguments.folds},
        (*page.OUTPUTS, "methods"),
    )
    page.withdraw(out)

    seeds = {name: range(arguments.seeds if name in learners else 1) for name in names}
    runs = [(name, seed, fold) for name in learners for seed in seeds[name] for fold in range(len(folds))]
    recipes = [
        Recipe(name, arguments.steps, seed, arguments.env, problem | {"data": folds[fold].training})
        for name, seed, fold in runs
    ]
    records: dict[str, list[list[Any]]] = {name: [[] for _ in seeds[name]] for name in names}
    with Workers(arguments.workers) as workers:
        progress = _train_all(recipes, [folder(*run) for run in runs], workers)
        for number, fold in enumerate(folds):
            methods = {folder(name, seed, number): method(name, seed, number) for name in names for seed in seeds[name]}
            results = run_methods(methods, fold.held_out, arguments.protocol, workers)
            for name in names:
                for seed in seeds[name]:
                    records[name][seed] += results[folder(name, seed, number)]
    training = {name: [one for run, one in zip(runs, progress, strict=True) if run[0] == name] for name in learners}
    comparison = Comparison(
        source, sequences, arguments.protocol, records, training, eao_lengths(arguments.vot_year, arguments.test)
    )
    page.publish(comparison, out, f"Agents on {Path(arguments.tracker).name}")


def _ready_policy(name: str) -> str | None:
    """What `--policy` would call this, unless it is an agent to train."""
    ready = name in BASELINES or name.startswith(PRETRAINED) or name.endswith(".onnx")
    return name.removeprefix(PRETRAINED) if ready else None


def _folds(arguments: Namespace) -> tuple[list[_Fold], str]:
    """What to train on, what to test on, and the latter's name."""
    data = arguments.data and open_dataset(arguments.data)
    if arguments.folds and (arguments.test or not data):
        raise InputError("--folds needs --data, and no --test")
    if arguments.test:
        test = open_dataset(arguments.test)
        seen = {sequence.annotation_path.resolve() for sequence in data or []}
        if shared := [sequence.name for sequence in test if sequence.annotation_path.resolve() in seen]:
            raise InputError(
                f"{arguments.test}: {shared[0]} is in --data too; leave --test out to hold out a part of --data"
            )
        return [_Fold(data and os.path.abspath(arguments.data), test)], folder_name(arguments.test)
    if not data:
        return [_Fold(None, generated_dataset("test"))], "Generated video"
    videos = np.random.default_rng(0).permutation(sorted({sequence.video for sequence in data}))
    if len(videos) < (arguments.folds or 2):
        raise InputError(f"{arguments.data}: has too few videos to hold some out; give --test")
    parts = [set(part) for part in np.array_split(videos, arguments.folds or 4)[: arguments.folds or 1]]
    folds = [
        _Fold([one for one in data if one.video not in part], [one for one in data if one.video in part])
        for part in parts
    ]
    return (
        folds,
        f"{folder_name(arguments.data)}, {'cross-validated by video' if arguments.folds else 'the held-out quarter'}",
    )


def _train_all(recipes: list[Recipe], folders: list[Path], workers: Workers) -> list[dict[str, Any]]:
    """The bars follow each run's checkpoints."""
    if not recipes:
        return []
    finished = Event()
    with progress_bar() as bar:
        tasks = [
            bar.add_task(f"{recipe.agent}, {folder.name}", total=recipe.steps)
            for recipe, folder in zip(recipes, folders, strict=True)
        ]

        def follow() -> None:
            stopping = False
            while not stopping:
                stopping = finished.wait(1)
                for task, folder in zip(tasks, folders, strict=True):
                    with suppress(FileNotFoundError):
                        bar.update(task, completed=read_json(folder / PROGRESS)["steps"])

        follower = Thread(target=follow, daemon=True)
        follower.start()
        try:
            return workers.map(train, list(zip(recipes, folders, strict=True)))
        finally:
            finished.set()
            follower.join()
