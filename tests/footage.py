"""Small videos for tests."""

import os
from itertools import islice
from types import SimpleNamespace

import cv2
import numpy as np

from hpenv.data.generated import generated_dataset
from hpenv.data.writers import writer_for
from hpenv.envs.absences import InterruptedClip


def scene(number=0, length=12):
    sequence = generated_dataset("val")[number]
    return list(islice(sequence.frames(), length)), sequence.boxes[:length].round(2)


def write_boxes(path, boxes):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, boxes, "%.2f", ",")


def write_tracks(path, rows, video, format=None):
    with path.open("w") as file:
        writer = writer_for(path, format)(file, video)
        for row in rows:
            writer.write(row)
        writer.finish()


def write_frames(folder, frames, pattern="{:04d}.png", first=1):
    for number, frame in enumerate(frames, first):
        path = folder / pattern.format(number)
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imencode(path.suffix.lower(), frame)[1].tofile(path)


def replace_keeping_time(path, content):
    """As `cp -p` or an unzip may: with the size and the time of modification unchanged."""
    before = path.stat()
    assert len(content) == before.st_size and content != path.read_bytes()
    while path.stat().st_ctime_ns == before.st_ctime_ns:  # the file system's clock is coarse
        path.write_bytes(content)
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def write_sequence(folder, number=0, length=12, pattern="img/{:04d}.png", annotation="groundtruth_rect.txt"):
    frames, boxes = scene(number, length)
    write_frames(folder, frames, pattern)
    write_boxes(folder / annotation, boxes)
    return frames, boxes


def write_video(path, frames):
    path.parent.mkdir(parents=True, exist_ok=True)
    codec = cv2.VideoWriter.fourcc(*("MJPG" if path.suffix == ".avi" else "mp4v"))
    video = cv2.VideoWriter(str(path), codec, 25, frames[0].shape[1::-1])
    for frame in frames:
        video.write(frame)
    video.release()


def moving_patch(length=25, step=(3, 1), growth=(1.0, 1.0), size=(40, 40), hidden=()):
    """A textured rectangle over a still background, whose true boxes follow from the arguments alone."""
    rng = np.random.default_rng(0)
    background = cv2.resize(rng.integers(70, 150, (12, 16, 3), np.uint8), (400, 300), interpolation=cv2.INTER_CUBIC)
    patch = cv2.resize(rng.integers(0, 256, (4, 4, 3), np.uint8), (64, 64), interpolation=cv2.INTER_NEAREST)
    frames, boxes = [], []
    for time in range(length):
        width, height = np.rint(np.array(size) * np.array(growth) ** time).astype(int)
        x, y = 130 + step[0] * time - width // 2, 130 + step[1] * time - height // 2
        frames.append(background.copy())
        if time not in hidden:
            frames[-1][y : y + height, x : x + width] = cv2.resize(patch, (width, height), interpolation=cv2.INTER_AREA)
        boxes.append([x, y, width, height])
    return frames, np.array(boxes, float)


def follow(tracker, frames, box):
    tracker.init(frames[0], box)
    return np.array([box, *(tracker.update(frame) for frame in frames[1:])])


def interrupted_patch(kind, start, gap, seed, length):
    """`moving_patch`, which leaves for `gap` frames. The other footage is generated video."""

    def as_clip(frames, boxes):
        rows = np.arange(len(boxes))
        return SimpleNamespace(
            sequence=None, shrink=1, rows=rows, boxes=boxes, first_box=boxes[0], frame=frames.__getitem__
        )

    clips = as_clip(*moving_patch(length, step=(1, 0))), as_clip(*scene(length=4))
    clip = InterruptedClip(*clips, kind, start, gap, np.random.default_rng(seed))
    return [clip.frame(index) for index in range(len(clip.rows))], clip.boxes
