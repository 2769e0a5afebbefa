"""Correlation in the Fourier domain, as small matrix products.

A transform that is a matrix can take its samples at any spacing, so one product both rescales a
template and transforms it, with no interpolation to favour a scale. Every product is small enough
for BLAS to keep to one thread, and is made for each row alone, so batching changes no bit.

Samples are (..., y, x, channel). Spectra are (..., kx, ky, channel), complex, with kx >= 0.
"""

import numpy as np

from hpenv.arrays import Array
from hpenv.trackers.cells import CELLS

BAND = 11  # of 16: the finer frequencies are mostly aliasing
KX = (2 * np.pi / CELLS * np.arange(BAND + 1)).astype(np.float32)
KY = (2 * np.pi / CELLS * np.arange(-BAND, BAND + 1)).astype(np.float32)
_MIRRORED = np.where(KX > 0, 2, 1).astype(np.float32) / CELLS**2


def _waves(frequencies: Array, positions: Array) -> Array:
    angles = frequencies[:, None] * positions[..., None, :].astype(np.float32)
    waves = np.empty(angles.shape, np.complex64)
    waves.real, waves.imag = np.cos(angles), -np.sin(angles)
    return waves


class Grid:
    """The transforms between spectra and samples at positions `x` and `y`, in cells from the centre."""

    def __init__(self, x: Array, y: Array) -> None:
        across = _waves(KX, x)
        self._across = np.ascontiguousarray(across.swapaxes(-1, -2)).view(np.float32)  # x, (kx, part)
        self._down = _waves(KY, y)

    def spectrum(self, samples: Array) -> Array:
        rows = (samples.swapaxes(-1, -2) @ self._across[..., None, :, :]).view(np.complex64)  # y, channel, kx
        columns = np.ascontiguousarray(np.moveaxis(rows, -1, -3))
        return self._down[..., None, :, :] @ columns

    def maps(self, spectra: Array) -> Array:
        """(..., kx, ky) to (..., y, x): the inverse, for spectra with no channel axis."""
        rows = self._down.conj().swapaxes(-1, -2) @ (spectra * _MIRRORED[:, None]).swapaxes(-1, -2)
        return rows.view(np.float32) @ self._across.swapaxes(-1, -2)

    def samples(self, spectra: Array) -> Array:
        """The inverse of `spectrum`."""
        columns = self._down.conj().swapaxes(-1, -2)[..., None, :, :] @ spectra  # kx, y, channel
        rows = np.ascontiguousarray(np.moveaxis(columns, -3, -1)).view(np.float32)
        return (self._across * np.repeat(_MIRRORED, 2))[..., None, :, :] @ rows.swapaxes(-1, -2)

    def map_spectra(self, maps: Array) -> Array:
        """(..., y, x) to (..., kx, ky)."""
        return (self._down @ (maps @ self._across).view(np.complex64)).swapaxes(-1, -2)


def correlate(kernel: Array, search: Array) -> Array:
    """The spectrum of the cross-correlation, summed over channels."""
    return np.vecdot(kernel, search)
