"""ONNX Runtime sessions that can be pickled, copied and used in a forked child."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

# Otherwise importing it starts a thread that reports usage to its makers, and that a forked child awaits at exit.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import onnxruntime

from hpenv.arrays import Array
from hpenv.errors import InputError
from hpenv.forking import PerProcess

ZOO = Path(__file__).parent / "zoo"
MOST_BYTES = 1_000_000_000


def read_model(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: larger than {MOST_BYTES // 10**9} GB, the limit for a model")
    return path.read_bytes()


class Session:
    """A model on the CPU, with the methods of ONNX Runtime's session that we use. Threads may share one.

    It holds no state between runs, so a deep copy shares it. A pickle holds the model's bytes.
    """

    def __init__(self, model: bytes, source: Path, threads: int = 1) -> None:
        self._opened = PerProcess(_open, model, source, threads)
        self._opened.get()  # a bad file fails here, not in the middle of a video

    def run(self, outputs: Sequence[str] | None, inputs: Mapping[str, Array]) -> list[Array]:
        """The named outputs, or all of them."""
        return self._opened.get().run(outputs, inputs)

    def get_inputs(self) -> list[Any]:
        return self._opened.get().get_inputs()

    def get_outputs(self) -> list[Any]:
        return self._opened.get().get_outputs()

    def get_modelmeta(self) -> Any:
        return self._opened.get().get_modelmeta()

    def shapes(self) -> list[list[Any]]:
        """Of the inputs and then the outputs, without the batch."""
        return [tensor.shape[1:] for tensor in (*self.get_inputs(), *self.get_outputs())]

    def __deepcopy__(self, memo: dict[int, Any]) -> "Session":
        return self


def open_session(model: bytes, source: Path, threads: int = 1) -> Session:
    """`source` names the model in errors."""
    return Session(model, source, threads)


def _open(model: bytes, source: Path, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # A spinning pool fights torch's and OpenCV's for the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower base
        raise InputError(f"{source}: not a usable ONNX model; it is damaged or of another kind") from error
