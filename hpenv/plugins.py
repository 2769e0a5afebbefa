"""Loading a user's class from `module:Class` or `file.py:Class`."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType
from typing import Any

from hpenv.errors import InputError
from hpenv.files import digest


def load_class(reference: str) -> Any:
    where, _, name = reference.rpartition(":")
    local = Path(where if where.endswith(".py") else where.replace(".", "/") + ".py")
    module = _from_file(local) if where.endswith(".py") or local.is_file() else _installed(where)
    if not hasattr(module, name):
        raise InputError(f"{where}: defines no {name}")
    return getattr(module, name)


def _from_file(path: Path) -> ModuleType:
    """Under a private name: the user's agents.py must not be taken for our agents package."""
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    name = f"hpenv_plugin_{digest(path.resolve(), path.read_bytes())}"
    if name not in sys.modules:
        _search_last(path.parent)
        spec = importlib.util.spec_from_file_location(name, path)
        assert spec and spec.loader
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name]


def _installed(name: str) -> ModuleType:
    _search_last(Path())
    try:
        return importlib.import_module(name)
    except (ModuleNotFoundError, ValueError) as error:
        raise InputError(f"{name}: cannot be imported ({error})") from None


def _search_last(folder: Path) -> None:
    if str(folder.resolve()) not in sys.path:
        sys.path.append(str(folder.resolve()))
