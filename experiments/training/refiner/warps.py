"""Changes of pose that have an exact inverse, so that pixels can be drawn one way and an outline sent the other.

Points are in units of the object's box, from its centre. A warp stretches one end of each axis, bends each axis along a
sine of the other, and then turns and mirrors.
"""

import numpy as np

from hpenv.arrays import Array


def random_warps(rng: np.random.Generator, strength: Array, size: Array, mirrored: Array) -> dict[str, Array]:
    """For boxes of `size`. A strength of 1 is about as much as a walking animal changes."""
    count, strength = len(strength), strength[:, None]
    angle = strength[:, 0] * rng.laplace(0, 0.17, count)
    cos, sin, aspect, sign = np.cos(angle), np.sin(angle), size[:, 0] / size[:, 1], 1 - 2 * mirrored
    thinness = np.sqrt(size[:, ::-1] / size).clip(0.6, 1.6)
    return {
        "hinge": rng.uniform(-0.3, 0.3, (count, 2)),
        "stretch": np.exp(strength * rng.normal(0, 0.3, (count, 2))),
        "amplitude": strength * thinness * rng.uniform(0, 0.11, (count, 2)),
        "frequency": rng.uniform(2, 8, (count, 2)),
        "phase": rng.uniform(0, 2 * np.pi, (count, 2)),
        "turn": np.stack([sign * cos, -sin / aspect, sign * sin * aspect, cos], 1),
    }


def _parts(warps: dict[str, Array]) -> list[Array]:
    return [warps[name].T[..., None] for name in ("hinge", "stretch", "amplitude", "frequency", "phase", "turn")]


def warped(points: Array, warps: dict[str, Array]) -> Array:
    """(N, points, 2) points after their warps."""
    hinge, stretch, amplitude, frequency, phase, turn = _parts(warps)
    x, y = (points[..., axis] + (stretch[axis] - 1) * np.maximum(points[..., axis] - hinge[axis], 0) for axis in (0, 1))
    x = x + amplitude[0] * np.sin(frequency[0] * y + phase[0])
    y = y + amplitude[1] * np.sin(frequency[1] * x + phase[1])
    return np.stack([turn[0] * x + turn[1] * y, turn[2] * x + turn[3] * y], -1)


def unwarped(points: Array, warps: dict[str, Array]) -> Array:
    """Where they were before."""
    hinge, stretch, amplitude, frequency, phase, turn = _parts(warps)
    x, y, determinant = points[..., 0], points[..., 1], turn[0] * turn[3] - turn[1] * turn[2]
    x, y = (turn[3] * x - turn[1] * y) / determinant, (turn[0] * y - turn[2] * x) / determinant
    y = y - amplitude[1] * np.sin(frequency[1] * x + phase[1])
    x = x - amplitude[0] * np.sin(frequency[0] * y + phase[0])
    return np.stack(
        [at + (1 / stretch[axis] - 1) * np.maximum(at - hinge[axis], 0) for axis, at in enumerate((x, y))], -1
    )
