"""Reading safetensors files, which hold no code."""

from pathlib import Path

from safetensors import SafetensorError, safe_open
from torch import Tensor

from hpenv.errors import InputError


def read_tensors(path: Path) -> tuple[dict[str, Tensor], dict[str, str]]:
    """The tensors and the metadata."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        with safe_open(path, "pt") as file:
            return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
    except SafetensorError:
        raise InputError(f"{path}: not a usable safetensors file; it is damaged or of another kind") from None
