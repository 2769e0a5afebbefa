"""Methods through a dataset: in parallel, and resuming from saved runs."""

from contextlib import suppress
from pathlib import Path

from hpenv.data import Sequence
from hpenv.data.annotations import write_boxes
from hpenv.errors import InputError
from hpenv.experiments.console import progress_bar
from hpenv.experiments.evaluation import confidence_files
from hpenv.experiments.evaluation.methods import Method
from hpenv.experiments.evaluation.protocols.base import Protocol
from hpenv.experiments.evaluation.records import Record, read_record, write_record
from hpenv.experiments.evaluation.runner import play_sequence
from hpenv.experiments.jobs import Workers
from hpenv.files import digest
from hpenv.plugins import code_digest


def run_methods(
    methods: dict[Path, Method], sequences: list[Sequence], protocol: Protocol, workers: Workers
) -> dict[Path, list[Record]]:
    """Each method writes under its own folder. A bad sequence stops the report, but not the other sequences."""
    if protocol.needs_truth:
        for sequence in sequences:
            if not sequence.has_truth:
                raise InputError(
                    f"{sequence.annotation_path}: has only a first box, and {protocol.name} needs every frame's"
                )
    identities = {folder: method.identity() for folder, method in methods.items()}
    # The longest go first, so that no core is left with one at the end.
    lengths = [_length(sequence) for sequence in sequences]
    order = sorted(range(len(sequences)), key=lambda number: -lengths[number])
    tasks = [(folder, number) for number in order for folder in methods]
    jobs = [(methods[folder], identities[folder], sequences[number], protocol, folder) for folder, number in tasks]
    records: dict[tuple[Path, int], Record] = {}
    problems = []
    with progress_bar() as bar:
        frames = bar.add_task("frames", total=sum(lengths) * len(methods))
        for index, result in workers.unordered(_run_or_reuse, jobs):
            if isinstance(result, Record):
                records[tasks[index]] = result
            else:
                problems.append(result)
            bar.advance(frames, lengths[tasks[index][1]])
    if problems:
        others = len(set(problems)) - 1
        raise InputError(min(problems) + (f" (and {others} more; `hpenv data check` lists them)" if others else ""))
    return {folder: [records[folder, number] for number in range(len(sequences))] for folder in methods}


def _length(sequence: Sequence) -> int:
    with suppress(InputError):  # its own job reports it
        return len(sequence)
    return 0


def _run_or_reuse(method: Method, identity: str, sequence: Sequence, protocol: Protocol, folder: Path) -> Record | str:
    path, boxes = folder / "records" / f"{sequence.name}.npz", folder / "boxes" / f"{sequence.name}.txt"
    confidence = folder / confidence_files.FOLDER / boxes.name
    try:
        truth = sequence.annotation
        key = digest(
            identity,
            protocol.name,
            code_digest(protocol),
            sequence.fingerprint(),
            truth.boxes.tobytes(),
            truth.polygons is None or truth.polygons.tobytes(),
            truth.anchors is None or truth.anchors.tobytes(),
            sequence.benchmark,
        )
        if (record := read_record(path, key)) is None:
            boxes.unlink(missing_ok=True)
            confidence.unlink(missing_ok=True)
            record = play_sequence(method, sequence, protocol)
            write_record(path, record, key)
    except InputError as error:
        return str(error)
    assert record.seconds is not None
    if record.has_confidence:
        confidence_files.write(confidence, record.traces["confidence"])
    write_boxes(boxes, record.first_pass(len(record.seconds), protocol.restarts))
    return record
