"""ONNX Runtime sessions."""

from pathlib import Path

import onnxruntime

from hpenv.errors import InputError

ZOO = Path(__file__).parent / "zoo"
MOST_BYTES = 1_000_000_000


def read_model(path: Path) -> bytes:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path}: larger than {MOST_BYTES // 10**9} GB, the limit for a model")
    return path.read_bytes()


def open_session(model: bytes, source: Path, threads: int = 1) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4
    # A spinning pool fights torch's and OpenCV's for the cores.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:  # its errors share no narrower base
        raise InputError(f"{source}: not a usable ONNX model; it is damaged or of another kind") from error
