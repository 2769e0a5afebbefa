"""The convolutions of MobileNetV4-Conv-Small (Qin and others, 2024), whose ImageNet weights the refiner starts from."""

from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from hpenv.errors import InputError

HUB_MODEL = "timm/mobilenetv4_conv_small.e2400_r224_in1k"
WEIGHT_LEVELS = 64  # on each side of zero, in ONNX Runtime's reduced range


def _convolve(features: Tensor, layer: nn.Conv2d, weight: Tensor, bias: Tensor | None) -> Tensor:
    if layer.training and layer.kernel_size == (1, 1):  # a CPU trains a matrix product faster than the same convolution
        return functional.linear(features.permute(0, 2, 3, 1), weight.flatten(1), bias).permute(0, 3, 1, 2)
    return layer._conv_forward(features, weight, bias)


class RoundedConv(nn.Conv2d):
    """Trains with the weights that int8 will give it. Rounding them only afterwards moves the features by a fifth."""

    def rounded(self) -> Tensor:
        if not self.training:
            return self.weight
        plain = self.weight.detach()
        step = plain.abs().amax((1, 2, 3), keepdim=True).clamp(min=1e-12) / WEIGHT_LEVELS
        return self.weight + ((plain / step).round() * step - plain)

    def forward(self, features: Tensor) -> Tensor:
        return _convolve(features, self, self.rounded(), self.bias)


class ConvNorm(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, groups: int = 1, rectify: bool = True
    ) -> None:
        super().__init__()
        self.conv = RoundedConv(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.bn, self.rectify = nn.BatchNorm2d(outputs), rectify

    def forward(self, features: Tensor) -> Tensor:
        norm: Any = self.bn
        if self.training and not norm.training:  # fixed statistics cost nothing, once folded into the weights
            gain = norm.weight * torch.rsqrt(norm.running_var + norm.eps)
            weight, bias = self.conv.rounded() * gain[:, None, None, None], norm.bias - gain * norm.running_mean
            features = _convolve(features, self.conv, weight, bias)
        else:
            features = self.bn(self.conv(features))
        return features.relu() if self.rectify else features


class Bottleneck(nn.Module):
    """An inverted bottleneck, with depthwise kernels of side `first` before it and `middle` within. 0 is none."""

    def __init__(self, inputs: int, outputs: int, first: int, middle: int, expansion: int, stride: int = 1) -> None:
        super().__init__()
        wide, self.residual = inputs * expansion, stride == 1 and inputs == outputs
        self.dw_start = ConvNorm(inputs, inputs, first, groups=inputs, rectify=False) if first else nn.Identity()
        self.pw_exp = ConvNorm(inputs, wide)
        self.dw_mid = ConvNorm(wide, wide, middle, stride, groups=wide) if middle else nn.Identity()
        self.pw_proj = ConvNorm(wide, outputs, rectify=False)

    def forward(self, features: Tensor) -> Tensor:
        change = self.pw_proj(self.dw_mid(self.pw_exp(self.dw_start(features))))
        return features + change if self.residual else change


class MobileNet(nn.Module):
    """From BGR pixels to 64 features at stride 8, 96 at stride 16 and 128 at stride 32."""

    def __init__(self) -> None:
        super().__init__()
        self.stem = ConvNorm(4, 32, 3, 2)  # the fast int8 kernel needs a fourth channel, which is unused
        middle = [Bottleneck(96, 96, *shape) for shape in [(0, 3, 2)] * 4 + [(3, 0, 4)]]
        last = [Bottleneck(128, 128, *shape) for shape in ((5, 5, 4), (0, 5, 4), (0, 5, 3), (0, 3, 4), (0, 3, 4))]
        self.blocks = nn.ModuleList(
            [
                nn.Sequential(ConvNorm(32, 32, 3, 2), ConvNorm(32, 32)),
                nn.Sequential(ConvNorm(32, 96, 3, 2), ConvNorm(96, 64)),
                nn.Sequential(Bottleneck(64, 96, 5, 5, 3, stride=2), *middle),
                nn.Sequential(Bottleneck(96, 128, 3, 3, 6, stride=2), *last),
            ]
        )

    def forward(self, pixels: Tensor) -> list[Tensor]:
        levels = [self.stem(pixels)]
        for stage in self.blocks:
            levels.append(stage(levels[-1]))
        return levels[-3:]

    def freeze_generic_parts(self) -> None:
        """The early layers, the depthwise kernels and the statistics, which would take half the time to train."""
        for early in self.stem, *self.blocks[:2]:
            early.requires_grad_(False)
        for layer in self.modules():
            if isinstance(layer, ConvNorm):
                layer.bn.eval()
                if layer.conv.groups > 1:
                    layer.requires_grad_(False)

    def load_pretrained(self, path: Path) -> None:
        """From the file of `HUB_MODEL`, which reads RGB."""
        try:
            stored = load_file(path)
            stored |= {name.replace("bn1.", "stem.bn."): value for name, value in stored.items() if name[:4] == "bn1."}
            stored = {name.replace(".bn1.", ".bn."): value for name, value in stored.items()}
            colours = stored["conv_stem.weight"].flip(1)
            stored["stem.conv.weight"] = torch.cat([colours, torch.zeros_like(colours[:, :1])], 1)
            self.load_state_dict({name: stored[name] for name in self.state_dict()})
        except (OSError, SafetensorError, KeyError, RuntimeError):
            raise InputError(f"{path}: missing, or not the weights of {HUB_MODEL}") from None
