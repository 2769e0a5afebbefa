"""Tiny networks with the inputs and outputs of other trackers' ONNX files. Each finds what is red."""

import cv2
import numpy as np
import onnx
import torch
from torch import nn

from hpenv.exporting import to_onnx


def red_dot(hidden=()):
    truth = np.array([[60 + 9 * time, 140 - 5 * time, 32, 32] for time in range(15)], float)
    frames = [np.zeros((200, 260, 3), np.uint8) for _ in truth]
    for time, (x, y, _, _) in enumerate(truth.astype(int)):
        if time not in hidden:
            cv2.circle(frames[time], (x + 16, y + 16), 9, (0, 0, 255), -1)
    return frames, truth


class RedFinder(nn.Module):
    """NanoTrack's backbone interface: every channel is the redness of a 16-pixel cell."""

    def __init__(self, channels, colour):
        super().__init__()
        self.conv = nn.Conv2d(3, channels, 17, 16, 8, bias=False)
        self.conv.weight.data = torch.tensor(colour).view(1, 3, 1, 1).repeat(channels, 1, 17, 17) / 17**2 / 255

    def forward(self, image):
        return self.conv(image)


class FixedBoxHead(nn.Module):
    """NanoTrack's head interface: the reddest cell wins, and each proposes a box of 64 crop pixels.

    As in V3, a kernel of 2 makes the outputs one cell smaller.
    """

    def __init__(self, channels, kernel):
        super().__init__()
        self.score, self.edges = nn.Conv2d(channels, 2, kernel), nn.Conv2d(channels, 4, kernel)
        self.score.weight.data[0], self.score.weight.data[1] = 0, 6 / channels / kernel**2
        self.score.bias.data = torch.tensor([3.0, 0])
        self.edges.weight.data.zero_()
        self.edges.bias.data.fill_(32)

    def forward(self, template, search):
        seen = search + 0.1 * template.mean((2, 3), keepdim=True)
        return self.score(seen), self.edges(seen)


def write_nano(folder, v3=False):
    """V2 takes RGB, and V3 BGR."""
    channels, colour, kernel = (96, [-1.0, 0, 1], 2) if v3 else (48, [1.0, 0, -1], 1)
    backbone = to_onnx(RedFinder(channels, colour), {"input": torch.zeros(1, 3, 255, 255)}, ["output"])
    inputs = {"input1": torch.zeros(1, channels, 8, 8), "input2": torch.zeros(1, channels, 16, 16)}
    onnx.save(backbone, folder / "nanotrack_backbone.onnx")
    onnx.save(to_onnx(FixedBoxHead(channels, kernel), inputs, ["output1", "output2"]), folder / "nanotrack_head.onnx")
    return folder


class RedVit(nn.Module):
    """cv2.TrackerVit's interface: each cell's score, and a box at its middle that is a quarter of the crop."""

    def __init__(self):
        super().__init__()
        self.score, self.size, self.offset = (nn.Conv2d(3, channels, 16, 16) for channels in (1, 2, 2))
        for conv, bias in ((self.score, -2.0), (self.size, 0.25), (self.offset, 0.5)):
            conv.weight.data.zero_()
            conv.bias.data.fill_(bias)
        self.score.weight.data[0, 2] = 0.05  # OpenCV gives it BGR

    def forward(self, template, search):
        change = (search - template[:, :, :1, :1]).abs()
        return self.score(change).sigmoid(), self.size(search), self.offset(search)


def write_vit(path):
    inputs = {"template": torch.zeros(1, 3, 128, 128), "search": torch.zeros(1, 3, 256, 256)}
    onnx.save(to_onnx(RedVit(), inputs, ["output1", "output2", "output3"]), path)
    return path
