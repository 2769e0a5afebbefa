"""For `score`: finding each sequence's runs in a folder that we or a benchmark's toolkit wrote."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.data import Sequence, otb
from hpenv.data.datasets import BOX_SUFFIXES
from hpenv.data.datasets.own import EXPORT_SUFFIXES
from hpenv.data.frames import named_like
from hpenv.errors import InputError
from hpenv.experiments.evaluation import matching, result_files
from hpenv.experiments.evaluation.protocols import PROTOCOLS, choose_protocol, protocol_class
from hpenv.experiments.evaluation.protocols.base import Protocol, first_frame
from hpenv.experiments.evaluation.protocols.got10k import Got10k
from hpenv.experiments.evaluation.protocols.long_term import LongTerm
from hpenv.experiments.evaluation.protocols.otb import OnePass, Spatial, Temporal
from hpenv.experiments.evaluation.protocols.vot import Restarts
from hpenv.experiments.evaluation.protocols.vot2020 import Anchors
from hpenv.experiments.evaluation.records import Record, Run, read_record
from hpenv.experiments.evaluation.toolkits import toolkit_of
from hpenv.files import read_json

_SUFFIXES = (*BOX_SUFFIXES, *EXPORT_SUFFIXES, ".mat", ".bin")
_PYTRACKING_PREFIX = re.compile(r"^(?:uav|nfs|tpl)_")
_NUMBERED = re.compile(r"(.+)_(\d{3}|\d{8})")  # a repetition or a run of TRE; or the frame of VOT's anchor
_ONE_PASS = (OnePass, Got10k, LongTerm)
_VOT_LONG_TERM = "longterm"  # the experiment's folder


def _files(path: Path, suffixes: tuple[str, ...]) -> list[Path]:
    if not path.exists():
        raise InputError(f"{path}: no such file or folder")
    return [path] if path.is_file() else [path / name for name in named_like(os.listdir(path), suffixes)]


class SavedRuns:
    """One tracker's results. A single file is taken for the only video, whatever its name, if `alone`."""

    def __init__(self, path: Path, everything: list[Sequence], alone: bool = False) -> None:
        self.path, self._alone = path, alone and path.is_file()
        self._targets = Counter(sequence.video for sequence in everything)
        self._names = {sequence.name for sequence in everything}
        self._shared_videos = {video for video, count in self._targets.items() if count > 1} - self._names
        self._loose_names = {otb.canonical(name): name for name in self._names}
        # Our own boxes, or the VOT toolkit's usual experiments.
        names = ("boxes", "baseline", _VOT_LONG_TERM)
        inner = [path / name for name in names if (path / name).is_dir() and name not in self._names]
        self._folder = inner[0] if inner else path

    @cached_property
    def our_protocol(self) -> str | None:
        """The protocol that `evaluate` ran, if this is its folder."""
        marker = self._folder.parent / "run.json"
        record = read_json(marker) if self._folder.name == "boxes" and marker.is_file() else None
        name = record.get("settings", {}).get("protocol") if isinstance(record, dict) else None
        return name if name in PROTOCOLS else None

    @cached_property
    def _by_sequence(self) -> dict[str, list[Path]]:
        files = _files(self._folder, _SUFFIXES)
        for folder in sorted(self._folder.iterdir()) if self._folder.is_dir() else ():
            if folder.is_dir() and self._sequence_named(folder.name):
                files += _files(folder, _SUFFIXES)
        found: dict[str, dict[int, list[Path]]] = defaultdict(lambda: defaultdict(list))
        for file in files:
            for closeness, name in enumerate(self._readings(file)):
                if name:
                    found[name][closeness].append(file)
                    break
        return {name: matches[min(matches)] for name, matches in found.items()}

    def _readings(self, file: Path) -> Iterator[str | None]:
        """The sequences, or the video of several, that a file's name could stand for, the closest reading first."""
        yield file.stem if file.stem in self._names else None
        stem = file.stem.removesuffix(".mot")
        yield stem if stem in self._shared_videos else self._sequence_named(stem)
        yield self._sequence_named(numbered[1]) if (numbered := _NUMBERED.fullmatch(file.stem)) else None
        if file.suffix == ".mat":  # OTB's toolkit adds the tracker's name
            parts = file.stem.split("_")
            stems = ("_".join(parts[:count]) for count in range(len(parts) - 1, 0, -1))
            yield next(filter(None, map(self._sequence_named, stems)), None)

    def _sequence_named(self, stem: str) -> str | None:
        if stem in self._names:
            return stem
        stems = map(otb.canonical, (stem, _PYTRACKING_PREFIX.sub("", stem)))
        return next(filter(None, map(self._loose_names.get, stems)), None)

    def _files_of(self, sequence: Sequence) -> list[Path]:
        files = [self.path] if self._alone else self._by_sequence.get(sequence.name, [])
        if not files and sequence.video in self._shared_videos:
            files = self._by_sequence.get(sequence.video, [])
        if len(files) > 1 and not all(_NUMBERED.fullmatch(file.stem) for file in files):
            raise InputError(f"{self.path}: {files[0].name} and {files[1].name} are both results for {sequence.name}")
        return files

    def shown_protocol(self, sequences: list[Sequence]) -> type[Protocol] | None:
        """The protocol that the files show, unless they are plain single passes."""
        if self.our_protocol:
            kind = protocol_class(self.our_protocol)
            return None if self.path.name == "boxes" and kind.begins_with_one_pass else kind
        if (sequence := next(filter(self._files_of, sequences), None)) is None:
            return None
        files = self._files_of(sequence)
        if _anchor(files[0]) is not None:
            return Anchors
        passes = [one for file in files for one in result_files.read(file, sequence)]
        if passes[0].codes is not None:
            return LongTerm if self._folder.resolve().name == _VOT_LONG_TERM else Restarts
        if len({len(one.boxes) for one in passes}) > 1:
            return Temporal
        return Spatial if len(passes) == 12 * len(files) else None

    def records(self, sequences: list[Sequence], protocol: Protocol) -> list[Record]:
        if missing := [sequence.name for sequence in sequences if not self._files_of(sequence)]:
            raise InputError(
                f"{self.path}: no boxes for {len(missing)} of {len(sequences)} sequences, first {missing[0]}; "
                "--sequences scores a part"
            )
        is_one_pass = isinstance(protocol, _ONE_PASS)
        if self.our_protocol and not (is_one_pass and protocol_class(self.our_protocol).begins_with_one_pass):
            if self.our_protocol != protocol.name:
                raise InputError(f"{self.path}: holds runs of {self.our_protocol}, which are not {protocol.name}'s")
            return [self._our_record(sequence, protocol) for sequence in sequences]
        records = [self._record(sequence, protocol) for sequence in sequences]
        if protocol.uses_confidence:
            self._require_all_or_no_confidence(sequences, records)
        return records

    def _require_all_or_no_confidence(self, sequences: list[Sequence], records: list[Record]) -> None:
        """They share one threshold, so a lost file would change every sequence's score."""
        pairs = [(sequence, run) for sequence, one in zip(sequences, records, strict=True) for run in one.runs]
        lacking = [sequence.name for sequence, run in pairs if run.confidence is None]
        if 0 < len(lacking) < len(pairs):
            raise InputError(f"{self.path}: no confidence for {len(lacking)} of {len(pairs)} runs, first {lacking[0]}")

    def _our_record(self, sequence: Sequence, protocol: Protocol) -> Record:
        path = self._folder.parent / "records" / f"{self._files_of(sequence)[0].stem}.npz"
        if (record := read_record(path)) is None or record.seconds is None:
            raise InputError(f"{path}: missing or damaged, and {protocol.name} needs every run; evaluate again")
        if len(record.seconds) != len(sequence.boxes):
            raise _row_count(path, len(record.seconds), sequence, len(sequence.boxes))
        return record

    def _record(self, sequence: Sequence, protocol: Protocol) -> Record:
        extent = None if isinstance(protocol, OnePass) else sequence.frame_size
        passes = [
            (file, one)
            for file in self._files_of(sequence)
            for one in result_files.read(file, sequence, protocol.uses_confidence)
        ]
        if protocol.restarts:
            runs = [run for number, pair in enumerate(passes) for run in _restarted(*pair, sequence, number)]
        elif isinstance(protocol, _ONE_PASS):
            # A file of several runs is TRE's, whose first is the one pass. Several files are repetitions.
            whole = dict(reversed(passes))
            runs = [
                _one_pass(file, one, sequence, protocol, number) for number, (file, one) in enumerate(whole.items())
            ]
            if self._targets[sequence.video] > 1:
                for file, one in whole.items():
                    matching.require_target(file, one.boxes, sequence)
        else:
            runs = _from_starts(passes, sequence, protocol, extent)
        return Record(runs, extent)


def protocol_for(
    name: str | None, folders: list[SavedRuns], sequences: list[Sequence], source: str, vot_year: int | None
) -> Protocol:
    """The named one; else the one that all the results share; else one pass, by the data's own rules."""
    if not folders:
        raise InputError("give at least one folder of results")
    shown = {folder.shown_protocol(sequences) for folder in folders}
    kind = shown.pop() if len(shown) == 1 else None
    # The files tell which of VOT's two protocols was run better than the folder's name does.
    if kind is Restarts and (name is None or protocol_class(name) is Restarts):
        return Restarts.for_year(sequences, source, vot_year)
    if name and not (kind is Anchors and protocol_class(name) is Restarts):
        return choose_protocol(name, sequences, source, vot_year)
    return (kind or (Got10k if Got10k.is_own(sequences) else OnePass)).for_data(sequences, source, vot_year)


def _one_pass(file: Path, saved: result_files.Pass, sequence: Sequence, protocol: Protocol, repetition: int) -> Run:
    if saved.codes is not None:
        if (
            _anchor(file) is not None
            or not np.isin(saved.codes[1:], (result_files.TRACKED, result_files.SKIPPED)).all()
        ):
            raise InputError(
                f"{file}: is a run of VOT's, with restarts or from an anchor; score it with --protocol vot"
            )
        if result_files.SKIPPED in saved.codes and not isinstance(protocol, LongTerm):
            raise InputError(f"{file}: is a run of VOT's that skips frames; score it with --protocol long-term")
    rows, start = len(sequence.boxes), first_frame(sequence)
    if len(saved.boxes) < rows:
        raise _row_count(file, len(saved.boxes), sequence, rows)
    if len(saved.boxes) > rows and not toolkit_of(sequence).cuts_extra_rows:
        raise InputError(
            f"{_row_count(file, len(saved.boxes), sequence, rows)}; extra rows are cut only for LaSOT, "
            "whose box files need its toolkit's absent/ folder beside them"
        )
    run = Run(start, saved.boxes[start:rows], repetition=repetition)
    if saved.confidence is not None:
        run.confidence = saved.confidence[start:rows].copy()
        if saved.codes is None:  # `track` writes 1 for the box that it was given, and `evaluate` nothing
            run.confidence[0] = np.nan
    return run


def _restarted(file: Path, saved: result_files.Pass, sequence: Sequence, repetition: int) -> Iterator[Run]:
    if saved.codes is None:
        raise InputError(f"{file}: holds one pass, with none of the rows 1 and 2 that mark VOT's starts and failures")
    if len(saved.boxes) != len(sequence.boxes):
        raise _row_count(file, len(saved.boxes), sequence, len(sequence.boxes))
    failures = np.flatnonzero(saved.codes == result_files.FAILED)
    for start in np.flatnonzero(saved.codes == result_files.STARTED).tolist():
        later = failures[failures > start]
        yield Run(start, saved.boxes[start : later[0] + 1 if len(later) else None], len(later) > 0, False, repetition)


def _from_starts(
    passes: list[tuple[Path, result_files.Pass]], sequence: Sequence, protocol: Protocol, extent: Array | None
) -> list[Run]:
    """Every run goes to an end of the video, so its length tells its start unless its file's name does."""
    rows, first_file = len(sequence.boxes), passes[0][0]
    starts = protocol.starts(sequence, np.full(2, np.inf) if extent is None else extent)
    if _anchor(first_file) is None:
        if any(start.backward for start in starts) or len(passes) < len(starts):
            raise InputError(f"{first_file}: {protocol.name} takes {len(starts)} runs, and there are {len(passes)}")
        if too_long := next((pair for pair in passes if len(pair[1].boxes) > rows), None):
            raise _row_count(too_long[0], len(too_long[1].boxes), sequence, rows)
        return [Run(rows - len(one.boxes), one.boxes) for _, one in passes]
    by_anchor, runs = {_anchor(file): (file, one) for file, one in passes}, []
    for start in starts:
        if start.frame not in by_anchor:
            raise InputError(f"{first_file.parent}: has no run from the anchor {start.frame} of {sequence.name}")
        file, saved = by_anchor[start.frame]
        if len(saved.boxes) != (length := start.run_length(rows)):
            raise _row_count(file, len(saved.boxes), sequence, length)
        runs.append(Run(start.frame, saved.boxes, backward=start.backward))
    return runs


def _anchor(file: Path) -> int | None:
    """VOT names a run's file by its folder and its anchor."""
    found = re.fullmatch(rf"{re.escape(file.parent.name)}_(\d{{8}})", file.stem)
    return int(found[1]) if found else None


def _row_count(file: Path, found: int, sequence: Sequence, wanted: int) -> InputError:
    return InputError(f"{file}: has {found} rows, but {sequence.annotation_path} has {wanted} to score")
