"""The `hpenv` command's entry point. It imports nothing heavy, so that `--help` is instant."""

import os
import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from pathlib import Path

DEFAULTS = {
    # Jobs run in parallel, so each keeps to one thread.
    "OMP_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "OPENCV_FOR_THREADS_NUM": "1",
    # A bad file gets our one line, not the decoder's many.
    "OPENCV_LOG_LEVEL": "SILENT",
    "OPENCV_FFMPEG_LOGLEVEL": "-8",
}


def prepare_process() -> None:
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    # These names are common, and any module or regular package on the path would win over our folders.
    for name in ("agents", "baselines", "experiments"):
        if name not in sys.modules:
            spec = ModuleSpec(name, None, is_package=True)
            spec.submodule_search_locations = [str(Path(__file__).parent / name)]
            sys.modules[name] = module_from_spec(spec)


def run_pickled(call: bytes) -> bytes:
    """A job on a Ray worker. It comes as bytes because our folders must be bound before it is unpickled."""
    import pickle

    prepare_process()
    work, *arguments = pickle.loads(call)
    return pickle.dumps(work(*arguments))


def main() -> int:
    prepare_process()
    from experiments.command_line import run

    return run(sys.argv[1:])


if __name__ == "__main__":
    sys.exit(main())
