"""A script that uses what docs/install.md promises of a deployment without torch. It writes to the current folder."""

import importlib.util
import subprocess
import sys
from pathlib import Path

import cv2
import gymnasium as gym
import numpy as np

import hpenv

assert importlib.util.find_spec("torch") is None

first = np.full((240, 320, 3), 90, np.uint8)
first[100:140, 60:100] = cv2.resize(np.random.default_rng(0).integers(0, 256, (5, 5, 3), np.uint8), (40, 40))
frames = [np.roll(first, 3 * time, axis=1) for time in range(8)]

for name in ("dcf++", "dcf", "siam"):
    tracker = hpenv.load_tracker(name, policy="best")
    tracker.init(frames[0], (60, 100, 40, 40))
    x, _, width, _ = [tracker.update(frame) for frame in frames[1:]][-1]
    assert abs(x + width / 2 - 101) < 4, (name, x, width)

video = cv2.VideoWriter("deployed.avi", cv2.VideoWriter.fourcc(*"MJPG"), 25, (320, 240))
for frame in frames:
    video.write(frame)
video.release()
command = [sys.executable, "-I", "-m", "hpenv"]
track = ["track", "deployed.avi", "--box", "60,100,40,40", "--out", "deployed.txt", "--render", "drawn.mp4"]
subprocess.run([*command, *track], check=True, stdout=subprocess.DEVNULL)
assert abs(np.loadtxt("deployed.txt", delimiter=",")[-1, 0] - 81) < 4 and Path("drawn.mp4").stat().st_size

envs = gym.make_vec("SiamHP-Advantage-v0", 2, processes=1)
envs.reset(seed=0)
assert envs.step(np.zeros((2, 5)))[4]["iou"].max() > 0.5
envs.close()

refused = subprocess.run([*command, "train", "naf", "--out", "trained"], capture_output=True, text=True)
assert refused.returncode == 1 and refused.stderr.count("\n") == 1 and "not installed" in refused.stderr, refused.stderr
