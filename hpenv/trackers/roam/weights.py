"""ROAM's stored form: one file of meta-learned weights, with its backbone's file beside it."""

from pathlib import Path

from safetensors.torch import save
from torch import nn

from hpenv.errors import InputError
from hpenv.files import check_format, digest, write_bytes
from hpenv.runtime import ZOO
from hpenv.trackers.roam.backbones import Backbone, EmbeddedBackbone
from hpenv.trackers.roam.learner import make_learners
from hpenv.trackers.roam.tensors import read_tensors
from hpenv.trackers.roam.vgg import Vgg

FORMAT = 1
FILE = "roam.safetensors"
BACKBONES: dict[str, type[EmbeddedBackbone | Vgg]] = {"embedded": EmbeddedBackbone, "vgg16": Vgg}


def backbone_name(backbone: Backbone) -> str:
    return next(name for name, kind in BACKBONES.items() if isinstance(backbone, kind))


def save_weights(folder: Path, learners: nn.ModuleDict, backbone: Backbone) -> None:
    metadata = {"format": str(FORMAT), "backbone": backbone_name(backbone), "backbone_hash": backbone.weights_hash}
    write_bytes(folder / backbone.file_name, backbone.file_content())
    write_bytes(folder / FILE, save(learners.state_dict(), metadata | {"weights_hash": _hash(learners)}))


def load_weights(weights: str | Path | None, threads: int) -> tuple[nn.ModuleDict, Backbone, str]:
    """The learners, their backbone and their hash, from a folder or file of `hpenv metatrain`, or as shipped."""
    path = Path(weights or ZOO)
    path = path / FILE if path.is_dir() else path
    tensors, metadata = read_tensors(path)
    if metadata.get("backbone") not in BACKBONES:
        raise InputError(f"{path}: not ROAM's weights; `hpenv metatrain` writes those")
    check_format(path, metadata.get("format"), FORMAT)
    kind = BACKBONES[metadata["backbone"]]
    backbone = kind(path.with_name(kind.file_name), threads, "cpu")
    if backbone.weights_hash != metadata.get("backbone_hash"):
        raise InputError(f"{path}: made for other weights than {kind.file_name} beside it")
    learners = make_learners(backbone.sizes)
    if {name: one.shape for name, one in tensors.items()} == {n: one.shape for n, one in learners.state_dict().items()}:
        learners.load_state_dict(tensors)
    if _hash(learners) != metadata.get("weights_hash"):
        raise InputError(f"{path}: damaged; its tensors do not match their hash")
    return learners, backbone, _hash(learners)


def _hash(learners: nn.ModuleDict) -> str:
    return digest(*(tensor.cpu().numpy().tobytes() for _, tensor in sorted(learners.state_dict().items())))
