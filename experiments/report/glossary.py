"""The page's explanations: of columns, baselines and hyperparameters, and of how the results were made."""

from hpenv.experiments.evaluation.comparison import JOINER, Comparison
from hpenv.experiments.evaluation.protocols.base import Measure

OTHER_MEASURES = (
    Measure("fps", "Frames / s", "The speed of the tracker's update for one target, without decoding the video."),
    Measure("training_iou", "Training IoU", "The mean IoU over the whole of training, exploration included."),
    Measure("train_seconds", "Training s", "The seconds that one training run took."),
)
# Each holds for every built-in tracker, whether it searches several sizes or predicts the size.
TRACES = {
    "confidence": "The tracker's own score for its box. For the built-in ones, the chance that it is on the target.",
    "search_every": "The frames between runs of the filter's network.",
    "refine_every": "The frames between runs of the refiner.",
    "refiner_weight": "The share of the refiner's correction that is taken.",
    "lost_below": "The score under which the tracker gives the target up.",
    "scale_step": "How large a change of size the tracker considers in one frame.",
    "scale_penalty": "Lower values favour keeping the box's size or shape; 1 is no penalty.",
    "scale_rate": "How far the box's size moves toward the newly estimated size.",
    "window_weight": "How strongly positions near the last one are favoured. Higher values discourage jumps.",
    "template_rate": "How fast the tracker's model of the target follows its latest appearance.",
}
BASELINES = {
    "default": "The tracker with its own fixed hyperparameters.",
    "tuned": "The best fixed hyperparameters that a search found.",
    "random": "Hyperparameters drawn at random on each frame.",
    "oracle": "Sees the true box and takes the best of several settings on each frame: a ceiling, not a tracker.",
}
REWARDS = {"iou": "the overlap with the true box", "advantage": "the gain in overlap over the tracker's defaults"}
OBSERVATIONS = {"maps": "the tracker's heat-maps", "features": "a short vector of named features"}
ONE_SEED = "With one seed, a verdict speaks of that policy and not of the algorithm: another training run may differ."


def title(name: str) -> str:
    return name[:1].upper() + name[1:].replace("_", " ")


def interval(comparison: Comparison) -> Measure:
    drawn = "videos and training seeds" if max(comparison.seeds.values()) > 1 else "videos"
    meaning = f"Of {comparison.protocol.headline.title}, by a bootstrap that draws the {drawn} anew."
    return Measure(f"{comparison.measure}_interval", "95% interval", meaning)


def baseline_of(method: str) -> str | None:
    policy = method.rpartition(JOINER)[2]
    return policy if policy in BASELINES else None


def baselines(comparison: Comparison) -> dict[str, str]:
    """Those that the page shows. Saved boxes in a folder of such a name are not known to be ours."""
    ours = [name for name, seeds in comparison.records.items() if seeds[0][0].traces.keys() - {"confidence"}]
    shown = {baseline_of(name) for name in (*ours, *comparison.reference_gains)}
    return {name: meaning for name, meaning in BASELINES.items() if name in shown}


def facts(comparison: Comparison) -> dict[str, str]:
    """What was run, for the top of the page."""
    protocol = comparison.protocol
    found = {
        "Data": f"{comparison.source}: {comparison.coverage}.",
        "Protocol": f"{protocol.name}: {protocol.description}.",
        "Scoring rules": " ".join(comparison.rules),
        "Training": _training(comparison),
        "Seeds": _seeds(comparison),
    }
    return {name: text for name, text in found.items() if text}


def _training(comparison: Comparison) -> str:
    if not (on := comparison.trained_on):
        return ""

    def explained(name: str, meanings: dict[str, str]) -> str:
        return f"“{name}” ({meanings[name]})" if name in meanings else f"“{name}”"

    steps = max(run["steps"] for runs in comparison.training.values() for run in runs)
    return (
        f"{steps:,} steps of {on['env']} on {on['data']}, with the reward {explained(on['reward'], REWARDS)} "
        f"and the observation {explained(on['observation'], OBSERVATIONS)}."
    )


def _seeds(comparison: Comparison) -> str:
    by_count: dict[int, list[str]] = {}
    for method, count in comparison.seeds.items():
        if count > 1 or method in comparison.training:
            by_count.setdefault(count, []).append(method)
    if not by_count:
        return "One result for each method." if len(comparison.seeds) > 1 else "One."
    listed = "; ".join(f"{count} for {', '.join(methods)}" for count, methods in by_count.items())
    return f"{listed}." + " Scores are means over the seeds." * (max(by_count) > 1)
