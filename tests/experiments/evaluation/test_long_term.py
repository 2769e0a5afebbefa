"""The figures in TOOLKIT are what vot-toolkit 0.9.0 gave for the files that `write_challenge` writes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import hpenv
from hpenv import InputError
from hpenv.data import open_dataset
from hpenv.data.writers import TrackedBox, VideoInfo
from hpenv.experiments.evaluation import confidence_files
from hpenv.experiments.evaluation.records import read_record
from tests.footage import moving_patch, write_boxes, write_frames, write_tracks

NAMES = ("tracking_precision", "tracking_recall", "f_score")
TOOLKIT = {
    "graded": (0.652729, 0.585379, 0.617223),
    "ties": (0.651581, 0.585379, 0.616709),
    "none": (0.545198, 0.629027, 0.58412),
    "repeated": (0.662195, 0.631875, 0.64668),
    "short": (0.685621, 0.602933, 0.641624),
    "skipping": (0.652713, 0.524598, 0.581685),
}


def write_lines(path, lines):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(f"{line}\n" for line in lines))


def write_challenge(root, case="graded"):
    """Targets that leave and return, and a noisy tracker that finds them late, as the toolkit saves its runs."""
    rng = np.random.default_rng(0)
    lengths = {"a": 40, "b": 30} if case == "short" else {"a": 500, "b": 240, "c": 130}
    for name, length in lengths.items():
        time = np.arange(length)
        size = [30, 20] + 8 * np.sin(time[:, None] / [50, 31])
        boxes = np.hstack([[80, 60] + [75, 40] * np.sin(time[:, None] / [37, 23]) - size / 2, size])
        absent = (time > 0.3 * length) & (time < 0.5 * length) & (name != "c")
        write_frames(root / "data" / name / "color", [np.zeros((120, 160, 3), np.uint8)])
        write_boxes(root / "data" / name / "groundtruth.txt", np.where(absent[:, None], np.nan, boxes))
        for repetition in (1, 2) if case == "repeated" else (1,):
            astray = (time > 0.3 * length) & (time < rng.uniform(0.5, 0.7) * length)
            found = boxes + rng.normal(0, 2, boxes.shape) + astray[:, None] * [0, 17, 0, 0]
            confidence = rng.normal(np.where(astray, 0.4, 0.7), 0.15).round(1 if case == "ties" else 6)
            rows = [",".join(f"{value:.2f}" for value in box) for box in found]
            if case == "skipping":
                for frame in range(length * 6 // 10, length * 7 // 10):
                    rows[frame], confidence[frame] = "0", 0
            stem = root / "results" / "longterm" / name / f"{name}_{repetition:03d}"
            write_lines(stem.with_suffix(".txt"), [1, *rows[1:]])
            if case != "none":
                write_lines(stem.with_name(f"{stem.name}_confidence.value"), ["", *confidence[1:]])


def figures(metrics):
    return tuple(metrics[name] for name in NAMES)


@pytest.mark.parametrize("case", TOOLKIT)
def test_the_toolkits_files_get_the_toolkits_scores(case, tmp_path):
    write_challenge(tmp_path, case)
    found = hpenv.score(tmp_path / "data", tmp_path / "results").summary()
    assert (found["protocol"], found["measure"]) == ("long-term", "f_score")
    assert figures(found) == pytest.approx(TOOLKIT[case], abs=1e-6)
    assert (found["confidence_threshold"] is None) == ("results has no confidence" in found["rules"][-1])
    assert (found["confidence_threshold"] is None) == (case == "none")


def test_each_draw_of_the_interval_finds_its_own_best_threshold(tmp_path):
    """From two videos, a draw holds one, the other, or both."""
    write_challenge(tmp_path, "short")
    draws = [
        hpenv.score(tmp_path / "data", tmp_path / "results", sequences=names).summary()
        for names in (["a"], ["b"], ["a", "b"])
    ]
    scores = [draw["f_score"] for draw in draws]
    assert draws[0]["confidence_threshold"] != draws[1]["confidence_threshold"]
    assert draws[2]["f_score_interval"] == pytest.approx([min(scores), max(scores)])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (None, "no confidence for 1 of 2 runs, first b"),
        ("1\n1\n", "has 2 confidences, but"),
        ("\nhigh", "row 2: 'high'"),
    ],
)
def test_a_bad_confidence_file_is_named_and_matters_to_no_other_protocol(tmp_path, content, cause):
    write_challenge(tmp_path, "short")
    path = tmp_path / "results/longterm/b/b_001_confidence.value"
    path.unlink() if content is None else path.write_text(content)
    with pytest.raises(InputError, match=cause):
        hpenv.score(tmp_path / "data", tmp_path / "results")
    assert hpenv.score(tmp_path / "data", tmp_path / "results", protocol="ope").summary()["auc"] > 0.5


GONE = range(8, 13)
FRAMES, BOXES = moving_patch(20, hidden=GONE)
# The first frame is never a hit, so 14 of the 15 frames with a target are. A blind tracker adds 5 misses.
PERFECT, BLIND = (1, 14 / 15, 28 / 29), (14 / 19, 14 / 15, 14 / 17)


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("leaving")
    write_frames(folder / "a/img", FRAMES)
    write_boxes(folder / "a/groundtruth_rect.txt", np.where(np.isin(range(20), GONE)[:, None], np.nan, BOXES))
    shutil.copytree(folder / "a", folder / "b")
    return folder


class Blind:
    def init(self, frame, box):
        self.time = 0

    def update(self, frame):
        self.time += 1
        return BOXES[self.time]


class ReportsLoss(Blind):
    def update(self, frame):
        box = super().update(frame)
        return None if self.time in GONE else box


class Scores(Blind):
    def getTrackingScore(self):
        return 3 if self.time in GONE else 20 + self.time


def test_knowing_when_the_target_is_gone_is_what_counts(clips, tmp_path):
    results = {
        kind.__name__: hpenv.evaluate(clips, kind, protocol="long-term") for kind in (Blind, ReportsLoss, Scores)
    }
    methods = hpenv.compare(results, out=tmp_path, reference="Blind").methods
    for name, expected in {"Blind": BLIND, "ReportsLoss": PERFECT, "Scores": PERFECT}.items():
        assert figures(methods[name]) == figures(methods[name]["sequences"]["a"]) == pytest.approx(expected)
    assert results["Scores"].confidence_threshold == 21
    assert methods["Scores"]["versus"]["Blind"]["interval"] == pytest.approx([PERFECT[2] - BLIND[2]] * 2)
    page = (tmp_path / "report.html").read_text()
    assert "Tracking precision and recall" in page and "Scores against Blind: better" in page
    assert {"precision_recall.pdf", "f_score.pdf"} <= {path.name for path in (tmp_path / "plots").iterdir()}


def test_an_empty_row_says_that_the_target_is_absent(clips, tmp_path):
    """The toolkit counts these five as hits, and finds a recall of 19 / 15."""
    rows = ["0" if time in GONE else ",".join(map(str, box)) for time, box in enumerate(BOXES)]
    write_lines(tmp_path / "longterm/a/a_001.txt", [1, *rows[1:]])
    assert figures(hpenv.score(clips / "a", tmp_path).summary()) == pytest.approx([14 / 15] * 3)
    with pytest.raises(InputError, match="score it with --protocol long-term"):
        hpenv.score(clips / "a", tmp_path, protocol="ope")


@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.json", "a.mot"])
def test_a_column_of_confidence_is_read(clips, tmp_path, name):
    rows = [TrackedBox(time, 1, tuple(box), 0.1 if time in GONE else 0.9) for time, box in enumerate(BOXES)]
    write_tracks(tmp_path / name, rows, VideoInfo(400, 300))
    assert figures(hpenv.score(clips / "a", tmp_path, protocol="long-term").summary()) == pytest.approx(PERFECT)


def test_saved_runs_get_the_scores_of_the_evaluation(clips, hpenv_run, tmp_path):
    def scored(results):
        return figures(hpenv.score(clips / "a", results, protocol="long-term").summary())

    direct = hpenv.evaluate(clips / "a", "dcf", protocol="long-term")
    hpenv_run("evaluate", clips / "a", "--tracker", "dcf", "--workers", 1, "--out", tmp_path / "run")
    written = np.loadtxt(tmp_path / "run/confidence/a.txt")
    assert np.isnan(written[0]) and written[GONE].max() < direct.confidence_threshold
    assert scored(tmp_path / "run") == scored(tmp_path / "run/boxes") == figures(direct.metrics)
    shutil.move(tmp_path / "run/records", tmp_path)
    assert scored(tmp_path / "run") == figures(direct.metrics)
    hpenv.track(clips / "a/img", open_dataset(clips)[0].boxes[0], tmp_path / "tracked.txt", tracker="dcf")
    assert scored(tmp_path / "tracked.txt") == pytest.approx(figures(direct.metrics))


def test_an_earlier_evaluations_confidence_comes_from_its_record(tmp_path):
    (tmp_path / "records").mkdir()
    stored = shutil.copy(Path(__file__).parents[2] / "stored/1/record.npz", tmp_path / "records/clip.npz")
    expected = read_record(stored).traces["confidence"]
    np.testing.assert_equal(confidence_files.read_beside(tmp_path / "boxes/clip.txt", len(expected)), expected)


def test_a_benchmark_ranks_by_f_score(clips, hpenv_run, tmp_path):
    words = ("--test", clips, "--agents", "default,random", "--protocol", "long-term", "--workers", 1)
    hpenv_run("benchmark", *words, "--out", tmp_path)
    methods = json.loads((tmp_path / "summary.json").read_text())["methods"]
    assert figures(methods["default"]) == figures(
        hpenv.evaluate(clips, "siam", "default", protocol="long-term").metrics
    )
    assert "default" in methods["random"]["versus"] and len(methods["default"]["f_score_interval"]) == 2
