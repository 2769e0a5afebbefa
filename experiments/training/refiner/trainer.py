"""The refiner's losses and its training loop."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader

from hpenv.experiments.training.refiner.network import PIXEL_MEAN, PIXEL_SCALE, Estimate, Memory, Refiner
from hpenv.experiments.training.refiner.rendering import Table, render
from hpenv.experiments.training.refiner.scenes import CROPS, Scenes
from hpenv.machine import usable_cores

HEAD_RATE, BACKBONE_RATE = 2.5e-3, 6e-4
WEIGHT_DECAY = 0.05
WARM_UP_STEPS = 400
LOSS_WEIGHTS = {"overlap": 2.0, "sides": 2.5, "mask": 1.0, "presence": 0.5, "errors": 0.05, "quality": 0.5}
REPORT_EVERY = 100  # steps: reading a loss makes the processor wait for the GPU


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


def losses_of(estimate: Estimate, mask_logits: Tensor, truth: Table, masks: Tensor) -> dict[str, Tensor]:
    cross_entropy, weight = functional.binary_cross_entropy_with_logits, truth["box_weight"]
    errors, (overlap, generalised) = (estimate.sides - truth["sides"]).abs(), _overlaps(estimate.sides, truth["sides"])
    masks = functional.avg_pool2d(masks, masks.shape[-1] // mask_logits.shape[-1])
    laplace = errors.detach() * (-estimate.log_errors).exp() + estimate.log_errors
    presence = cross_entropy(estimate.presence, truth["presence"], reduction="none")
    return {
        "overlap": _mean(1 - generalised, weight),
        "sides": _mean(errors.mean(1), weight),
        "mask": _mean(cross_entropy(mask_logits.float(), masks, reduction="none").mean((1, 2)), truth["mask_weight"]),
        "presence": _mean(presence, truth["presence_weight"]),
        "errors": _mean(laplace.mean(1), weight),
        "quality": _mean(cross_entropy(estimate.overlap, overlap.detach(), reduction="none"), weight),
    }


def network_input(crops: Tensor) -> Tensor:
    return ((crops - PIXEL_MEAN * (torch.arange(4, device=crops.device) < 3)[:, None, None]) * PIXEL_SCALE).contiguous(
        memory_format=torch.channels_last
    )


class Trainer(nn.Module):
    def __init__(self, seed: int, device: str = "cpu") -> None:
        super().__init__()
        torch.manual_seed(seed)
        self.network = Refiner().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        groups: dict[tuple[float, float], list[nn.Parameter]] = {}
        for name, weight in self.network.named_parameters():
            rate = BACKBONE_RATE if "backbone" in name else HEAD_RATE
            groups.setdefault((rate, WEIGHT_DECAY * (weight.ndim > 1)), []).append(weight)
        self.adam = torch.optim.AdamW(
            [{"params": group, "peak": rate, "weight_decay": decay} for (rate, decay), group in groups.items()],
            betas=(0.9, 0.98),
            fused=True,
        )

    def forward(self, crops: Tensor, masks: Tensor, truth: Table) -> Tensor:
        """The losses, in the order of `LOSS_WEIGHTS`."""
        network, objects = self.network, len(crops) // CROPS
        with torch.autocast("cuda", torch.bfloat16, enabled=crops.is_cuda):
            features = network.encoder(network_input(crops))
            memory = network.memoriser(*(part[:objects] for part in features))
            memory = Memory(*(torch.cat([part] * (CROPS - 1)) for part in memory))
            estimate, logits = network.head(*(part[objects:] for part in features), memory)
        losses = losses_of(estimate, logits, truth, masks[objects:])
        return torch.stack([losses[name] for name in LOSS_WEIGHTS])

    def run(self, scenes: Scenes, pixels: Tensor, first: int, steps: int) -> Iterator[dict[str, float]]:
        """Train from step `first` to `steps`, yielding after each."""
        draw: Any = render
        losses_for: Any = self
        if pixels.is_cuda:  # the network is so small that launching its kernels one by one takes most of the time
            torch.backends.cudnn.benchmark = True
            torch.set_float32_matmul_precision("high")
            draw, losses_for = torch.compile(render), torch.compile(self, mode="reduce-overhead")
        workers, weights = min(usable_cores() // 2, 6), torch.tensor([*LOSS_WEIGHTS.values()], device=pixels.device)
        loader = DataLoader(scenes, None, sampler=range(first, steps), num_workers=workers, pin_memory=pixels.is_cuda)
        for step, batch in enumerate(loader, first):
            batch = {
                kind: {name: column.to(pixels.device, non_blocking=True) for name, column in table.items()}
                for kind, table in batch.items()
            }
            self.adam.zero_grad()
            truth = batch.pop("truth")
            losses = losses_for(*draw(pixels, batch), truth)
            (losses @ weights).backward()
            nn.utils.clip_grad_norm_(self.parameters(), 2.0)
            for group in self.adam.param_groups:
                group["lr"] = group["peak"] * min((step + 1) / min(WARM_UP_STEPS, steps / 10), 1 - step / steps)
            self.adam.step()
            yield dict(zip(LOSS_WEIGHTS, losses.tolist(), strict=True)) if step % REPORT_EVERY == 0 else {}
