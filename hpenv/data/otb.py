"""Facts about OTB-100 (Wu, Lim and Yang, 2015) that its files do not hold."""

import csv
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

ATTRIBUTES = {
    "IV": "illumination variation",
    "SV": "scale variation",
    "OCC": "occlusion",
    "DEF": "deformation",
    "MB": "motion blur",
    "FM": "fast motion",
    "IPR": "in-plane rotation",
    "OPR": "out-of-plane rotation",
    "OV": "out of view",
    "BC": "background clutter",
    "LR": "low resolution",
}

# (name, rows in the file): (rows to drop, first frame). Frames after the last row are not scored.
_SPECIAL_CASES = {
    ("david", 471): (0, 299),
    ("diving", 215): (0, 0),
    ("football1", 74): (0, 0),
    ("freeman3", 460): (0, 0),
    ("freeman4", 283): (0, 0),
    ("tiger1", 354): (5, 5),
    ("tiger1", 349): (0, 5),
}


@dataclass(frozen=True)
class Entry:
    frames: int
    attributes: tuple[str, ...]
    subsets: tuple[str, ...]
    tre_starts: tuple[int, ...]  # only where the toolkit skips occluded frames


def canonical(name: str) -> str:
    """Toolkits write the second jogger as Jogging.2, Jogging-2 or jogging_2, and Human4.2 as Human4."""
    return re.sub(r"[-_](\d)$", r".\1", name.lower()).replace("human4.2", "human4")


@cache
def entries() -> dict[str, Entry]:
    rows = csv.DictReader(Path(__file__).with_suffix(".tsv").read_text().splitlines(), delimiter="\t")
    return {
        canonical(row["name"]): Entry(
            int(row["frames"]),
            tuple(row["attributes"].split()),
            (*row["subsets"].split(), "OTB-100"),
            tuple(map(int, row["tre_starts"].split())),
        )
        for row in rows
    }


def lookup(name: str, frames: int) -> Entry | None:
    """The length must match too: a user's own "Dog" is not OTB's."""
    entry = entries().get(canonical(name))
    return entry if entry and entry.frames == frames else None


def special_case(name: str, rows: int) -> tuple[int, int] | None:
    return _SPECIAL_CASES.get((name.lower(), rows))
