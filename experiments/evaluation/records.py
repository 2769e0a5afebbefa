"""What one method did on one sequence, and its file."""

import json
import zipfile
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from hpenv.arrays import Array
from hpenv.files import check_format, replacing

FORMAT = 2  # adds runs that go backward, and a worst run other than the first; a record with neither is still 1


@dataclass
class Run:
    start: int
    boxes: Array
    failed: bool = False  # the protocol stopped it
    backward: bool = False  # its boxes go from `start` toward the first frame
    repetition: int = 0  # toolkits run a stochastic tracker several times
    confidence: Array | None = None  # of each box, where it was read from saved results

    @property
    def frames(self) -> Array:
        """The frame of each box."""
        return self.start + np.arange(len(self.boxes)) * (-1 if self.backward else 1)


@dataclass
class Record:
    runs: list[Run]
    extent: Array | None = None  # the frame's width and height
    fps: float | None = None
    # For each frame of the first pass:
    seconds: Array | None = None
    traces: dict[str, Array] = field(default_factory=dict)  # "confidence" and the hyperparameters
    # Of the run that went worst. Format 1 knows only the first.
    thumbnails: dict[int, bytes] = field(default_factory=dict)  # JPEG, by the frame where the target was lost
    worst_run: int = 0
    worst_traces: dict[str, Array] = field(default_factory=dict)  # empty if it is the first, which has `traces`

    @property
    def has_confidence(self) -> bool:
        return self.confidence_of(self.runs[0]) is not None

    def confidence_of(self, run: Run) -> Array | None:
        """For each of the run's boxes, if it is known. NaN where the tracker gave none, as for the first."""
        if run.confidence is None and run is self.runs[0] and "confidence" in self.traces:
            return self.traces["confidence"][run.frames].astype(float)
        return run.confidence

    def first_pass(self, rows: int, restarts: bool = False) -> Array:
        """A box a frame, NaN where the tracker was not running."""
        boxes = np.full((rows, 4), np.nan)
        for run in self.runs if restarts else self.runs[:1]:
            boxes[run.frames] = run.boxes
        return boxes


def write_record(path: Path, record: Record, key: str) -> None:
    header = {"format": 1, "key": key, "fps": record.fps, "runs": [(run.start, run.failed) for run in record.runs]}
    if backward := [number for number, run in enumerate(record.runs) if run.backward]:
        header |= {"format": FORMAT, "backward": backward}
    if record.worst_run:
        header |= {"format": FORMAT, "worst_run": record.worst_run}
    arrays = {"header": np.array(json.dumps(header)), "extent": record.extent, "seconds": record.seconds}
    arrays |= {f"run:{number}": run.boxes for number, run in enumerate(record.runs)}
    arrays |= {f"trace:{name}": values for name, values in record.traces.items()}
    arrays |= {f"worst_trace:{name}": values for name, values in record.worst_traces.items()}
    arrays |= {f"thumbnail:{frame}": np.frombuffer(image, np.uint8) for frame, image in record.thumbnails.items()}
    with replacing(path) as partial:
        np.savez(partial, **arrays)  # type: ignore[arg-type]


def read_record(path: Path, key: str | None = None) -> Record | None:
    """None if there is none, or it is damaged, or it was made under another key than the one given."""
    try:
        with path.open("rb") as file, np.load(file) as stored:
            arrays = dict(stored)
        header = json.loads(arrays["header"].item())
    except (FileNotFoundError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None
    check_format(path, header["format"], FORMAT)
    if key not in (None, header["key"]):
        return None

    def group(prefix: str) -> dict[str, Array]:
        return {name.removeprefix(prefix): values for name, values in arrays.items() if name.startswith(prefix)}

    runs = [
        Run(start, arrays[f"run:{number}"], failed, number in header.get("backward", ()))
        for number, (start, failed) in enumerate(header["runs"])
    ]
    thumbnails = {int(frame): image.tobytes() for frame, image in group("thumbnail:").items()}
    worst = thumbnails, header.get("worst_run", 0), group("worst_trace:")
    return Record(runs, arrays["extent"], header["fps"], arrays["seconds"], group("trace:"), *worst)
