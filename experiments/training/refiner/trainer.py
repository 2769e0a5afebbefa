"""The refiner's losses and its training loop."""

from collections.abc import Iterator

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader

from hpenv.experiments.training.pretrain.muon import muon_step
from hpenv.experiments.training.refiner.network import PIXEL_MEAN, PIXEL_SCALE, Estimate, Memory, Refiner
from hpenv.experiments.training.refiner.rendering import Batches
from hpenv.experiments.training.refiner.scenes import CROPS
from hpenv.machine import usable_cores

KERNEL_RATE, BACKBONE_RATE, OTHER_RATE = 0.01, 3e-4, 2e-3
WARM_UP_STEPS = 100
LOSS_WEIGHTS = {"overlap": 2.0, "sides": 2.5, "mask": 1.0, "presence": 0.5, "errors": 0.05, "quality": 0.5}

Table = dict[str, Tensor]


def _mean(losses: Tensor, weights: Tensor) -> Tensor:
    return (losses * weights).sum() / weights.sum().clamp(min=1)


def _overlaps(first: Tensor, second: Tensor) -> tuple[Tensor, Tensor]:
    """The IoU of boxes given by their sides, and the generalised IoU (Rezatofighi and others, 2019)."""

    def area(low: Tensor, high: Tensor) -> Tensor:
        width, height = (high - low).relu().unbind(1)
        return width * height

    (low, high), (other_low, other_high) = first.split(2, 1), second.split(2, 1)
    shared = area(low.maximum(other_low), high.minimum(other_high))
    union = area(low, high) + area(other_low, other_high) - shared + 1e-4
    hull = area(low.minimum(other_low), high.maximum(other_high)) + 1e-4
    return shared / union, shared / union - 1 + union / hull


def losses_of(estimate: Estimate, mask_logits: Tensor, truth: Table) -> dict[str, Tensor]:
    cross_entropy, weight = functional.binary_cross_entropy_with_logits, truth["box_weight"]
    errors, (overlap, generalised) = (estimate.sides - truth["sides"]).abs(), _overlaps(estimate.sides, truth["sides"])
    laplace = errors.detach() * (-estimate.log_errors).exp() + estimate.log_errors
    presence = cross_entropy(estimate.presence, truth["presence"], reduction="none")
    return {
        "overlap": _mean(1 - generalised, weight),
        "sides": _mean(errors.mean(1), weight),
        "mask": _mean(
            cross_entropy(mask_logits.float(), truth["mask"], reduction="none").mean((1, 2)), truth["mask_weight"]
        ),
        "presence": _mean(presence, truth["presence_weight"]),
        "errors": _mean(laplace.mean(1), weight),
        "quality": _mean(cross_entropy(estimate.overlap, overlap.detach(), reduction="none"), weight),
    }


def network_input(crops: Tensor) -> Tensor:
    """From (N, SIDE, SIDE, 4) bytes."""
    return crops.permute(0, 3, 1, 2).float().sub_(PIXEL_MEAN).mul_(PIXEL_SCALE)


class Trainer(nn.Module):
    """The new layers' kernels learn by Muon, and all else by Adam."""

    def __init__(self, seed: int, device: str = "cpu") -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.network = Refiner().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self.kernels: list[nn.Parameter] = []
        pretrained, others = [], []
        for name, weight in self.network.named_parameters():
            if "backbone" in name:
                pretrained.append(weight)
            elif name.endswith("conv.weight") and weight.shape[1] > 1:
                self.kernels.append(weight)
            else:
                others.append(weight)
        self.momenta = nn.ParameterList(nn.Parameter(torch.zeros_like(k), False) for k in self.kernels)
        groups = [{"params": pretrained, "peak": BACKBONE_RATE}, {"params": others, "peak": OTHER_RATE}]
        self.adam = torch.optim.Adam(groups, betas=(0.9, 0.98))

    def forward(self, crops: Tensor, truth: Table) -> dict[str, Tensor]:
        network, objects = self.network, len(crops) // CROPS
        with torch.autocast("cuda", torch.bfloat16, enabled=crops.is_cuda):
            templates, searches = zip(
                *(part.split([objects, len(crops) - objects]) for part in network.encoder(network_input(crops))),
                strict=True,
            )
            memory = Memory(*(torch.cat([part] * (CROPS - 1)) for part in network.memoriser(*templates)))
            estimate, mask_logits = network.head(*searches, memory)
        return losses_of(estimate, mask_logits, truth)

    def run(self, batches: Batches, first: int, steps: int) -> Iterator[dict[str, float]]:
        """Train from step `first` to `steps`, yielding each step's losses."""
        device = self.kernels[0].device
        workers, on_gpu = max(usable_cores() - 2, 1), device.type == "cuda"
        loader = DataLoader(batches, None, sampler=range(first, steps), num_workers=workers, pin_memory=on_gpu)
        for step, (crops, truth) in enumerate(loader, first):
            losses = self(crops.to(device), {name: column.to(device) for name, column in truth.items()})
            self.zero_grad()
            torch.stack([LOSS_WEIGHTS[name] * loss for name, loss in losses.items()]).sum().backward()
            nn.utils.clip_grad_norm_(self.parameters(), 2.0)
            schedule = min((step + 1) / WARM_UP_STEPS, 1 - step / steps)
            for group in self.adam.param_groups:
                group["lr"] = group["peak"] * schedule
            self.adam.step()
            for kernel, momentum in zip(self.kernels, self.momenta, strict=True):
                muon_step(kernel, momentum, KERNEL_RATE * schedule)
            yield {name: loss.item() for name, loss in losses.items()}
