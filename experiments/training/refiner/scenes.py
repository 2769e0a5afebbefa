"""What each training crop shows, and its true box: the random choices alone. `rendering` draws the pixels.

A batch has a template for each of its objects, then one search crop for each, then another.
"""

import numpy as np

from hpenv.arrays import Array
from hpenv.experiments.training.refiner.bank import Catalogue
from hpenv.experiments.training.refiner.examples import rounded_outline
from hpenv.experiments.training.refiner.warps import random_warps, warped
from hpenv.trackers.common.refiner import CONTEXT

CROPS = 3  # of each object
VIDEO_SHARE = 0.3  # of the objects
MASK_WEIGHT = 2.5  # how much more often an object is drawn for having a mask
PART_SHARE = 0.2  # of objects in photographs: the target is only a part, as a face is
STRANGER_SHARE = 0.14  # of search crops: they are centred on another object
ASTRAY_SHARE = 0.08  # and on any place in the picture

Table = dict[str, Array]


class Scenes:
    """A batch depends on the seed and its step alone, so a resumed run sees the same data."""

    def __init__(self, views: Catalogue, objects: int, seed: int) -> None:
        self.views, self.objects, self.seed = views, objects, seed
        filmed = views.count > 1
        sharpness = np.minimum(np.sqrt(views.box[:, 2:].prod(1)) / 64, 1)
        weights = np.where(filmed, views.count**-0.7, sharpness * np.where(views.label > 0, MASK_WEIGHT, 1))
        for kind, share in (filmed, VIDEO_SHARE), (~filmed, 1 - VIDEO_SHARE):
            weights[kind] *= share / max(weights[kind].sum(), 1e-9)
        self.cumulative = np.cumsum(weights) / weights.sum()
        self.masked = np.flatnonzero(views.label) if views.label.any() else np.zeros(1, int)
        self.by_category = np.argsort(views.category, kind="stable")
        self.category_ends = np.append(0, np.cumsum(np.bincount(views.category)))

    def __getitem__(self, step: int) -> dict[str, Table]:
        self.rng = rng = np.random.default_rng([self.seed, step])
        views, count = self.views, CROPS * self.objects
        is_search = np.arange(count) >= self.objects

        own = self._other_moments(self._shared(self._any(self.objects)), is_search)
        others = np.where(self._chance(0.5), self._any(count), self._alike(own))
        stranger = is_search & self._chance(STRANGER_SHARE) & (views.first[others] != views.first[own])
        astray = is_search & ~stranger & self._chance(ASTRAY_SHARE)
        shown = np.where(stranger, others, own)
        filmed, masked = views.count[shown] > 1, views.label[shown] > 0
        is_part = self._shared(rng.random(self.objects) < PART_SHARE) & ~filmed & ~stranger
        whole = masked & ~is_part

        strength = rng.uniform(0.2, 1.5, count) * np.select([whole & filmed, whole, filmed], [0.5, 1, 0.25], 0.5)
        mirrored = self._shared(rng.random(self.objects) < 0.5) ^ (self._chance(0.2) & ~is_part)
        warps = random_warps(rng, strength, views.box[shown, 2:], mirrored)
        outline = warped(np.where(is_part[:, None, None], self._parts(own), views.outline[shown]), warps)
        low, high = outline.min(1), outline.max(1)
        centre, size = self._guesses((low + high) / 2, high - low, is_search)
        anywhere = rng.uniform(0.1, 0.9, (count, 2)) * views.extent[shown] - views.box[shown, :2]
        centre[astray] = warped((anywhere / views.box[shown, 2:] - 0.5)[:, None], warps)[astray, 0]

        sides = np.hstack([(low - centre) / size, (high - centre) / size])
        seen = sides.clip(-CONTEXT / 2, CONTEXT / 2)
        share_seen = (seen[:, 2:] - seen[:, :2]).prod(1) / (sides[:, 2:] - sides[:, :2]).prod(1)
        # A target on another background cannot be found by its surroundings. Search crops mostly keep their real edges.
        pasted = masked & ~astray & self._chance(np.where(is_search, 0.2, 0.55))
        extra, layering = self._extras(shown, is_search, pasted)
        truth = {
            "sides": seen,
            "box_weight": (share_seen > 0.7) * np.where(stranger, 0.5, 1),
            "mask_weight": whole & (share_seen > 0.7),
            "presence": ~stranger & (share_seen > 0.5),
            "presence_weight": np.abs(share_seen - 0.5) > 0.2,
        }
        return {
            "target": self._layer(shown, warps, centre, size),
            "background": self._placed(self._any(count), rng.normal(0, 1, (count, 2)), rng.uniform(1, 3, (count, 1))),
            "extra": extra,
            "style": layering | self._beyond(shown, pasted) | self._style(is_search),
            "truth": {name: column[is_search].astype(np.float32) for name, column in truth.items()},
        }

    def _chance(self, probability: float | Array) -> Array:
        return self.rng.random(CROPS * self.objects) < probability

    def _shared(self, by_object: Array) -> Array:
        return np.concatenate([by_object] * CROPS)

    def _any(self, count: int) -> Array:
        return np.searchsorted(self.cumulative[:-1], self.rng.random(count))

    def _alike(self, chosen: Array) -> Array:
        category = self.views.category[chosen]
        return self.by_category[self.rng.integers(self.category_ends[category], self.category_ends[category + 1])]

    def _other_moments(self, chosen: Array, is_search: Array) -> Array:
        first, count = self.views.first[chosen], self.views.count[chosen]
        near = (chosen + self.rng.integers(-4, 5, len(chosen))).clip(first, first + count - 1)
        return np.select([~is_search, self._chance(0.35)], [chosen, near], first + self.rng.integers(count))

    def _parts(self, chosen: Array) -> Array:
        """Outlines of boxes within the objects: a small one toward an end, or one that trims or pads the whole."""
        outlines, rng, count = self.views.outline[chosen[: self.objects]], self.rng, self.objects
        ends = np.where(
            rng.random(count) < 0.5, outlines[..., 1].argmin(1), rng.integers(outlines.shape[1], size=count)
        )
        size = self.views.box[chosen[:count], 2:]
        small = rng.uniform(0.3, 0.7, (count, 1)) * np.sqrt(size[:, ::-1] / size) * rng.lognormal(0, 0.15, (count, 2))
        size = np.where(rng.random((count, 1)) < 0.55, small.clip(0.15, 1), rng.uniform(0.6, 1.25, (count, 2)))
        centre = outlines[np.arange(count), ends] * (1 - size) * rng.uniform(0.3, 1.1, (count, 1))
        return self._shared(centre[:, None] + size[:, None] * rounded_outline())

    def _guesses(self, centre: Array, size: Array, is_search: Array) -> tuple[Array, Array]:
        """Boxes as wrong as a tracker's. A template's is as wrong as a person's."""
        rng, count = self.rng, len(centre)
        error = np.where(is_search, rng.uniform(0.3, 1.7, count), 0.1)[:, None]
        growth = error * (rng.normal(0, 0.14, (count, 2)) + rng.normal(0, 0.11, (count, 1)))
        shift = error * rng.normal(0, 0.11, (count, 2))
        return centre + size * shift.clip(-0.5, 0.5), size * np.exp(growth.clip(-0.6, 0.8))

    def _layer(self, shown: Array, warps: Table, centre: Array, size: Array) -> Table:
        columns = {name: getattr(self.views, name)[shown] for name in ("picture", "box", "label")}
        return columns | warps | {"centre": centre, "size": size}

    def _placed(self, shown: Array, place: Array, size: Array) -> Table:
        """Views whose boxes lie at `place` and have `size`, in units of the crop's box."""
        warps = random_warps(self.rng, np.full(len(shown), 0.7), self.views.box[shown, 2:], self._chance(0.5))
        size = size * self.rng.lognormal(0, 0.2, place.shape)
        return self._layer(shown, warps, -place / size, 1 / size)

    def _extras(self, shown: Array, is_search: Array, pasted: Array) -> tuple[Table, Table]:
        """One more object in a crop, before or behind the target: any, one of its kind, or its double."""
        rng, count = self.rng, len(shown)
        extra = np.select([self._chance(0.15), self._chance(0.45)], [shown, self._alike(shown)], 0)
        extra = np.where((extra > 0) & (self.views.label[extra] > 0), extra, rng.choice(self.masked, count))
        distance = np.where(extra == shown, rng.uniform(0.7, 1.1, count), rng.uniform(0.35, 1, count))
        place = distance * np.exp(2j * np.pi * rng.random(count))
        layer = self._placed(extra, np.column_stack([place.real, place.imag]), rng.uniform(0.55, 1.2, (count, 1)))
        used = self._chance(np.where(is_search, 0.25, 0.08) + 0.35 * pasted)
        return layer, {"pasted": pasted, "extra": used, "in_front": used & is_search & self._chance(0.5)}

    def _beyond(self, shown: Array, pasted: Array) -> Table:
        """What lies past the picture's edge: its mean colour as in tracking, the background, or else its mirror image.

        Photographs are framed by their objects, so an edge that always showed would give the box away.
        """
        box, extent = self.views.box[shown], self.views.extent[shown]
        touches = (np.minimum(box[:, :2], extent - box[:, :2] - box[:, 2:]) < 0.06 * box[:, 2:]).any(1)
        filled = ~pasted & self._chance(np.where(touches, 0.45, 0.25))
        return {"filled": filled, "surrounded": touches | self._chance(0.15)}

    def _style(self, is_search: Array) -> Table:
        """Colours, light, blur and noise."""
        rng, count = self.rng, len(is_search)
        saturation = self._shared(rng.uniform(0.4, 1.3, self.objects) * (rng.random(self.objects) > 0.17))
        saturation = (saturation * rng.lognormal(0, 0.2, count))[:, None, None]
        shuffled = rng.permuted(np.tile(np.arange(3), (self.objects, 1)), axis=1)
        order = self._shared(np.where(rng.random((self.objects, 1)) < 0.15, shuffled, np.arange(3)))
        light = rng.uniform(0.2, 1.6, (count, 1))
        gain = np.exp(light * (rng.normal(0, 0.18, (count, 1)) + rng.normal(0, 0.06, (count, 3))))
        softness = self._shared(rng.uniform(0, 1.6, self.objects) * (rng.random(self.objects) < 0.33))
        smear = rng.exponential(1.3, (count, 2)).clip(0, 5) * self._chance(0.06 + 0.16 * is_search)[:, None]
        return {
            "mixture": (saturation * np.eye(3)[order] + (1 - saturation) / 3) * gain[..., None],
            "offset": light * rng.normal(0, 13, (count, 1)),
            "shading": light * rng.normal(0, 0.12, (count, 2)),
            "blur": np.hypot((softness * rng.lognormal(0, 0.3, count))[:, None], smear) + 0.1,
            "noise": rng.exponential(2, (count, 1)),
        }
