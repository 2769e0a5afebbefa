"""One method through one sequence. Runs in the same direction share one decoding of the video."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import chain, islice
from typing import Any

import numpy as np

from hpenv.arrays import Array
from hpenv.data import Sequence
from hpenv.errors import InputError
from hpenv.experiments.evaluation.batches import BATCH_SIZE, RunBatch
from hpenv.experiments.evaluation.failures import worst_runs
from hpenv.experiments.evaluation.methods import Method, OnlineTracker
from hpenv.experiments.evaluation.protocols.base import Protocol, Start
from hpenv.experiments.evaluation.records import Record, Run
from hpenv.experiments.evaluation.run_log import RunLog
from hpenv.trackers.common.confidence import reported
from hpenv.trackers.common.geometry import iou

REVERSAL_BYTES = 256_000_000  # of decoded frames, held at once to play a video backward

Frames = Iterable[tuple[int, Array]]


@dataclass
class _ActiveRun:
    start: Start
    log: RunLog
    boxes: list[Array] = field(default_factory=list)
    failed: bool = False


class _Player:
    """Plays runs, and keeps their boxes and timings. Only a run that is advanced alone is timed."""

    def __init__(self, method: Method, sequence: Sequence, protocol: Protocol, extent: Array) -> None:
        self.method, self.sequence, self.protocol, self.extent = method, sequence, protocol, extent
        self.runs: list[_ActiveRun] = []
        self.first_pass_seconds: dict[int, float] = {}
        self.updates, self.seconds, self.frame_count = 0, 0.0, 0

    def play(self, starts: list[Start], frames: Frames) -> None:
        """Runs that all go the way that `frames` do."""
        waiting = list(starts)
        alone: list[tuple[OnlineTracker, _ActiveRun]] = []
        batches: list[tuple[RunBatch, list[_ActiveRun]]] = []
        for index, frame in frames:
            self.frame_count = max(self.frame_count, index + 1)
            for tracker, run in alone:
                self._advance(tracker, run, index, frame)
                if self.protocol.restarts and self.protocol.fails(self.sequence, index, run.boxes[-1], self.extent):
                    run.failed = True
                    waiting += self.protocol.restart(self.sequence, index, self.extent)
            alone = [(tracker, run) for tracker, run in alone if not run.failed]
            for batch, members in batches:
                self._advance_batch(batch, members, index, frame)
            for start in [start for start in waiting if start.frame == index]:
                goes_on = self.protocol.restarts and self.runs  # restarted runs make one pass, with one log
                run = _ActiveRun(start, self.runs[0].log if goes_on else RunLog(self.sequence.boxes), [start.box])
                self.runs.append(run)
                with self._naming_the_row(index):
                    if self._is_first_pass(run) or not self._join(batches, run, frame):
                        alone.append((self._begin(run, frame), run))

    def _is_first_pass(self, run: _ActiveRun) -> bool:
        return self.protocol.restarts or run is self.runs[0]

    def _begin(self, run: _ActiveRun, frame: Array) -> OnlineTracker:
        index, box, backward = run.start
        tracker = self.method.new_tracker(self.sequence.boxes[index :: -1 if backward else 1])
        began = time.perf_counter()
        tracker.init(frame, box)
        if self._is_first_pass(run):
            self.first_pass_seconds[index] = time.perf_counter() - began
        return tracker

    def _join(self, batches: list[tuple[RunBatch, list[_ActiveRun]]], run: _ActiveRun, frame: Array) -> bool:
        """False if the method cannot be batched."""
        if not batches or len(batches[-1][0]) == BATCH_SIZE:
            if (batch := self.method.new_batch()) is None:
                return False
            batches.append((batch, []))
        batches[-1][0].add(frame, run.start.box)
        batches[-1][1].append(run)
        return True

    def _advance(self, tracker: OnlineTracker, run: _ActiveRun, index: int, frame: Array) -> None:
        began = time.perf_counter()
        run.boxes.append(np.array(tracker.update(frame), float))
        took = time.perf_counter() - began
        self.updates, self.seconds = self.updates + 1, self.seconds + took
        if self._is_first_pass(run):
            self.first_pass_seconds[index] = took
        run.log.note_choices(index, *_choices(tracker))
        self._note_boxes([run], run.boxes[-1][None], index, frame)

    def _advance_batch(self, batch: RunBatch, members: list[_ActiveRun], index: int, frame: Array) -> None:
        boxes = batch.update(frame)
        for run, box, confidence, values in zip(members, boxes, batch.confidence, batch.values, strict=True):
            run.boxes.append(box)
            run.log.note_choices(index, batch.names, confidence, values)
        self._note_boxes(members, boxes, index, frame)

    def _note_boxes(self, runs: list[_ActiveRun], boxes: Array, index: int, frame: Array) -> None:
        if index < len(self.sequence.boxes):
            for run, box, overlap in zip(runs, boxes, iou(boxes, self.sequence.boxes[index]).tolist(), strict=True):
                run.log.note_box(index, frame, box, overlap)

    @contextmanager
    def _naming_the_row(self, index: int) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self.sequence.annotation_path}: at frame {index + 1}, {error}") from None

    def record(self) -> Record:
        # Rounded as the box files are, so that scoring those gives the same figures.
        runs = [Run(run.start.frame, np.round(run.boxes, 4), run.failed, run.start.backward) for run in self.runs]
        seconds = np.array(
            [self.first_pass_seconds.get(index, np.nan) for index in range(self.frame_count)], np.float32
        )
        fps = self.updates / self.seconds if self.updates else None
        record = Record(runs, self.extent, fps, seconds, self.runs[0].log.traces(self.frame_count))
        if self.sequence.has_truth:
            record.worst_run = worst_runs(self.sequence, runs, self.protocol.restarts)[0]
        log = self.runs[record.worst_run].log
        record.thumbnails, record.worst_traces = log.pictures, log.traces(self.frame_count) if record.worst_run else {}
        return record


def _choices(tracker: Any) -> tuple[list[str], float, Array]:
    """The hyperparameters' names, the confidence, and the hyperparameters. Someone else's tracker has none of ours."""
    if hasattr(tracker, "controller"):
        confidence, _ = reported(tracker.controller.tracker, tracker.targets.state)
        return tracker.controller.names, confidence[0], tracker.values[0]
    return [], tracker.confidence, np.empty(0)


def play_sequence(method: Method, sequence: Sequence, protocol: Protocol) -> Record:
    stream = sequence.frames()
    first = next(stream)
    extent = np.array(first.shape[1::-1])
    player, starts = _Player(method, sequence, protocol, extent), protocol.starts(sequence, extent)
    groups = [[start for start in starts if start.backward == backward] for backward in (False, True)]
    if method.runs_one_at_a_time:
        groups = [[start] for group in groups for start in group]
    for number, group in enumerate(filter(None, groups)):
        if group[0].backward:
            frames = _backward(sequence, max(start.frame for start in group), first.nbytes)
        elif number == 0:
            frames = enumerate(chain([first], stream))
        else:
            frames = enumerate(sequence.frames(group[0].frame), group[0].frame)
        player.play(group, frames)
    player.frame_count = max(player.frame_count, len(sequence.boxes))
    return player.record()


def _backward(sequence: Sequence, last: int, frame_bytes: int) -> Frames:
    size = max(REVERSAL_BYTES // frame_bytes, 1)
    for stop in range(last + 1, 0, -size):
        start = max(stop - size, 0)
        yield from reversed(list(enumerate(islice(sequence.frames(start), stop - start), start)))
