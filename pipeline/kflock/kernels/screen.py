"""The screens for dense rows, and the choice among them. The choice decides only how long a search takes."""

import functools
import math
import threading
from typing import NamedTuple

import numpy as np

from kflock.arrays import Floats, Labels, Singles
from kflock.kernels import processor
from kflock.kernels.centers import Centers
from kflock.kernels.layout import Layout, padded
from kflock.kernels.processor import BYTES, FLOATS, HALVES, LANES
from kflock.kernels.scratch import aligned, desk_for
from kflock.kernels.settle import Panel
from kflock.kernels.sketch import FLOOR, ROUNDING, Recipe, sketch_centers, sketch_rows
from kflock.kernels.slack import whole_tiles
from kflock.kernels.tile import FLOAT_FACTS, PACKED_FACTS

SAMPLE_ROWS = 64
_MAX_PACKED_WIDTH = 1 << 15  # sums of byte products must fit 32 bits
_FREE_BYTES = 150e6  # beside half the size of float32 rows
_LABEL_BYTES = 20  # for each row: its place, its labels and its bound
_SCORED_SHARE = 0.2  # of the centres, where bounds are carried
_MEASURED = {FLOATS: 0.0, HALVES: 0.02, BYTES: 0.9}  # float64 distances that a row typically takes


class Outlook(NamedTuple):
    """Roughly how much searching a data set has ahead of it."""

    rows: int
    k: int
    scans: int


class Screen:
    """Estimates are in processor cycles for one row."""

    def __init__(self, recipe: Recipe, width: int) -> None:
        self.recipe, self.width, floats = recipe, width, recipe.packing == FLOATS
        self.words = FLOAT_FACTS + width if floats else PACKED_FACTS + -(-width // recipe.packing)
        self.making_cycles, self.exact_cycles = width * (1.0 if floats else 1.7), 150 + 1.5 * width
        self._score_cycles = (width / recipe.packing / 32 + (0.15 if floats else 0.3)) * 16 / processor.REGISTER_LANES

    def cycles(self, k: float, fresh: bool = False) -> float:
        """For a search that scores k centres. Rows whose sketch is `fresh` are still in the cache for float64."""
        exact = _MEASURED[self.recipe.packing] * self.exact_cycles * (0.5 if fresh else 1)
        return k * self._score_cycles + self.words + exact

    def sketch(self, rows: Layout, order: Labels) -> Singles:
        sketches, desk = aligned((-(-rows.length // LANES), self.words, LANES)), desk_for(1, self.width)
        sketch_rows(rows, order, self.recipe, desk.row, desk.staging, sketches)
        return sketches

    def panel(self, centers: Centers, with_drift: bool = False) -> Panel:
        return centers.form((self, with_drift), lambda: self._make_panel(centers, with_drift))

    def _make_panel(self, centers: Centers, with_drift: bool) -> Panel:
        k, recipe, rounding = len(centers), self.recipe, (self.width + 10) * ROUNDING
        runs = -(-(self.words - PACKED_FACTS) // processor.RUN) if recipe.packing == BYTES else 0
        sketches, desk = np.empty((k, self.words + runs), np.float32), desk_for(1, self.width)
        sketch_centers(
            centers.values,
            desk.rivals[:0],
            recipe,
            1 - rounding,
            self.words,
            desk.row,
            desk.staging,
            desk.tile,
            sketches,
        )
        drift = np.zeros(whole_tiles(k), np.float32)
        if centers.drift is not None and with_drift:
            drift[:k] = (centers.drift * (recipe.unit * (1 + 2.0**-18)) + FLOOR).clip(max=3e38) * (centers.drift > 0)
        return Panel(centers.values, sketches, drift, np.float32(rounding), recipe.unit, self.words, recipe.packing)


class Choice(NamedTuple):
    screen: Screen
    keep: bool  # whether to hold the sketches, or make them anew for each search
    patience: float  # how many float64 distances a row may take before a finer screen would clearly be faster


class Screens:
    """A data set's screens, finest first."""

    def __init__(self, outlook: Outlook) -> None:
        self.outlook = outlook
        self.all: list[Screen] = []
        self.lock = threading.Lock()
        self._choices: dict[tuple[bool, int], Choice] = {}

    def prepare(self, points: Floats) -> None:
        """Take the origin and the unit from a few rows and centres."""
        count, width = points.shape
        origin = np.zeros(padded(width))
        origin[:width] = np.sort(points, axis=0)[count // 4 : count - count // 4].mean(0)  # deaf to outliers
        spreads = np.sort(np.abs(points - origin[:width]).max(1))
        recipe = Recipe.of(origin, 2.0 ** -max(math.frexp(spreads[count // 2] or spreads[-1])[1], -400))
        packings = [FLOATS, *[HALVES, BYTES] * (processor.HAS_INTEGERS and width <= _MAX_PACKED_WIDTH)]
        self.all = [Screen(recipe._replace(packing=packing), width) for packing in packings]

    def _room(self) -> float:
        """Bytes that may be held for each row."""
        width = self.all[0].width
        return (2 * width if width >= 64 else 4 * width + 48) + _FREE_BYTES / self.outlook.rows - _LABEL_BYTES

    @functools.cached_property
    def bounds_pay(self) -> bool:
        k, coarsest = self.outlook.k, self.all[-1]
        fits = 4 * (whole_tiles(k) / LANES + coarsest.words) < self._room()
        return fits and self.outlook.scans > 2 and min(each.cycles(k) - each.cycles(0) for each in self.all) > 25

    def choose(self, bounded: bool, coarsest: int) -> Choice:
        """The fastest screen for searches with or without bounds, of no coarser packing than that."""
        if (bounded, coarsest) not in self._choices:
            self._choices[bounded, coarsest] = self._choose(bounded, coarsest)
        return self._choices[bounded, coarsest]

    def _choose(self, bounded: bool, coarsest: int) -> Choice:
        k, scans = self.outlook.k, self.outlook.scans if bounded or not self.bounds_pay else 1
        room, scored = self._room() - bounded * 4 * k / LANES, k * _SCORED_SHARE if bounded else k

        def keep(screen: Screen) -> bool:
            return scans > 2 and 4 * screen.words < room

        def cycles(screen: Screen) -> float:
            return screen.cycles(scored, not keep(screen)) + screen.making_cycles / (scans if keep(screen) else 1)

        best = min((screen for screen in self.all if screen.recipe.packing <= coarsest), key=cycles)
        finer = min((cycles(screen) for screen in self.all[: self.all.index(best)]), default=math.inf)
        patience = _MEASURED[best.recipe.packing] + 0.5 + 1.5 * (finer - cycles(best)) / best.exact_cycles
        return Choice(best, keep(best), patience)
