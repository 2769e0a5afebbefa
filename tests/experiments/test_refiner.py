"""Packing examples, drawing scenes from them, and training the refiner."""

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from hpenv import InputError
from hpenv.experiments.training.refiner.bank import load_bank
from hpenv.experiments.training.refiner.examples import write_examples
from hpenv.experiments.training.refiner.export import export_refiner
from hpenv.experiments.training.refiner.rendering import render
from hpenv.experiments.training.refiner.scenes import Scenes
from hpenv.experiments.training.refiner.sources import pictures_in
from hpenv.experiments.training.refiner.trainer import Trainer, network_input
from hpenv.experiments.training.refiner.warps import random_warps, unwarped, warped
from hpenv.trackers.common.refiner import CONTEXT, SIDE, Refiner, _crop
from tests.footage import moving_patch, write_sequence

ROWS = "cat 0.5 0.5 0.5 0.4\ndog 0.25 0.25 0.3 0.3\n"


def write_photo(folder, name="a", rows=None, masked=True):
    """A white ellipse on grey, whose box is 50, 60, 101, 81."""
    mask = cv2.ellipse(np.zeros((200, 200), np.uint8), (100, 100), (50, 40), 0, 0, 360, 1, -1)
    for part in "images", "masks", "labels":
        (folder / part).mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(folder / f"images/{name}.png"), 100 + 155 * mask)
    if masked:
        cv2.imwrite(str(folder / f"masks/{name}.png"), mask)
    if rows is not None:
        (folder / f"labels/{name}.txt").write_bytes(rows if isinstance(rows, bytes) else rows.encode())
    return folder


@settings(max_examples=20, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(0, 1.5))
def test_a_warp_is_undone_exactly(seed, strength):
    rng = np.random.default_rng(seed)
    warps = random_warps(rng, np.full(5, strength), rng.uniform(10, 100, (5, 2)), rng.random(5) < 0.5)
    points = rng.uniform(-1, 1, (5, 7, 2))
    np.testing.assert_allclose(unwarped(warped(points, warps), warps), points, atol=1e-9)


def test_a_scenes_true_box_is_that_of_the_pixels_drawn(tmp_path):
    write_examples(pictures_in(write_photo(tmp_path / "photos")), tmp_path, "a")
    scenes = Scenes(load_bank([tmp_path / "a-0.npz"]), objects=12, seed=0)[0]
    _, masks = render(scenes, np.random.default_rng(0))
    whole = np.flatnonzero((scenes["truth"]["mask_weight"] > 0) & (scenes["style"]["in_front"][12:] == 0))
    assert len(whole) > 8
    for row in whole:
        x, y, w, h = cv2.boundingRect((cv2.resize(masks[12 + row], (SIDE, SIDE)) > 0.4).astype(np.uint8))
        expected = (scenes["truth"]["sides"][row] / CONTEXT + 0.5) * SIDE
        np.testing.assert_allclose([x, y, x + w, y + h], expected, atol=2.5)


@pytest.mark.parametrize("rows", [ROWS, "\ufeff" + ROWS.replace("\n", "\r\n\r\n"), ROWS.replace(" ", "\t").strip()])
def test_a_mask_takes_the_place_of_its_rows_box(tmp_path, rows):
    (picture,) = pictures_in(write_photo(tmp_path, rows=rows))
    found = [(view.category, view.label, view.box.round().tolist()) for view in picture.views]
    assert found == [("cat", 1, [50, 60, 101, 81]), ("dog", 0, [20, 20, 60, 60])]


@pytest.mark.parametrize(
    "rows", ["0 50 60 100 80", "0 0,5 0,5 0,2 0,2", "0 0.5 0.5 0.2", "0 nan 0 0 0", ROWS.encode("utf-16")]
)
def test_rows_that_are_not_yolos_are_refused(tmp_path, rows):
    with pytest.raises(InputError, match=r"a\.txt: (line 1|not UTF-8)"):
        list(pictures_in(write_photo(tmp_path, rows=rows)))


def test_the_commands_go_from_photographs_and_video_to_a_refiner_that_runs(tmp_path, hpenv_run, caplog):
    examples = tmp_path / "examples"
    write_sequence(tmp_path / "videos/a")
    for folder in write_photo(tmp_path / "photos"), tmp_path / "videos":
        hpenv_run("pack", folder, "--out", examples)
    catalogue = load_bank(sorted(examples.glob("*.npz")))
    assert catalogue.count.tolist() == [1] + [12] * 12
    command = "pretrain", "--examples", examples, "--backbone", "none", "--objects", 2, "--steps", 2, "--out"
    hpenv_run(*command, tmp_path / "run")
    assert not caplog.records
    (frame,), (box,) = moving_patch(1)
    refiner = Refiner(tmp_path / "run", threads=1)
    assert np.isfinite(refiner.refine(refiner.memorise(frame, box), frame, box).sides).all()

    (examples / "photos-0.npz").write_bytes(b"PK")
    assert "photos-0.npz: not a file from `hpenv pack`" in hpenv_run(*command, tmp_path / "again", fails=True)


def test_packing_never_replaces_other_examples(tmp_path, hpenv_run):
    hpenv_run("pack", write_photo(tmp_path / "a/photos"), "--out", tmp_path / "examples")
    error = hpenv_run("pack", write_photo(tmp_path / "b/photos"), "--out", tmp_path / "examples", fails=True)
    assert "photos-0.npz: is there already" in error


@torch.no_grad()
def test_the_int8_files_agree_with_the_network(tmp_path):
    frames, boxes = moving_patch(12, growth=(1.03, 0.98))
    guesses = boxes + np.random.default_rng(0).uniform(-8, 8, boxes.shape)
    pixels = np.concatenate(
        [_crop(frame, box) for some in (boxes, guesses, guesses) for frame, box in zip(frames, some, strict=True)]
    )
    crops = network_input(torch.from_numpy(pixels))
    network = Trainer(seed=0).network
    network.encoder.backbone.stem.conv.weight[:, 3] = 0
    network.train().head.votes.weight.mul_(5)  # so that an untrained network's boxes differ

    def sides():
        features = network.encoder(crops)
        return network.head(*(part[12:24] for part in features), network.memoriser(*(part[:12] for part in features)))[
            0
        ].sides

    for _ in range(30):  # batch norm's statistics settle
        sides()
    export_refiner(network, crops, tmp_path)
    refiner, expected = Refiner(tmp_path, threads=1), sides().numpy()
    pairs = zip(frames, boxes, guesses, strict=True)
    found = np.array([refiner.refine(refiner.memorise(frame, box), frame, guess).sides for frame, box, guess in pairs])
    # Centres, since the sides' signs alone would correlate.
    shifts = [(sides[:, :2] + sides[:, 2:]).ravel() for sides in (found, expected)]
    assert np.corrcoef(*shifts)[0, 1] > 0.9
