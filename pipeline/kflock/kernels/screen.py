"""The screens for dense rows, and the choice among them. The choice decides only how long a search takes."""

import functools
import math
import threading
from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats, Singles
from kflock.kernels import processor
from kflock.kernels.bounds import Slop
from kflock.kernels.centers import Centers
from kflock.kernels.layout import Layout, padded
from kflock.kernels.processor import BYTES, FLOATS, GROUP, HALVES, LANES
from kflock.kernels.scratch import aligned, row_buffer
from kflock.kernels.settle import Panel
from kflock.kernels.sketch import ROUNDING, Recipe, arrange, rank_drift, scratch_size, sketch_rows
from kflock.kernels.tile import FLOAT_FACTS, PACKED_FACTS

SAMPLE_ROWS = 1024
_NO_BASIS = np.empty((0, 0, GROUP), np.float32)
_SHORT_WIDTHS = (16, 32, 48, 64, 96, 128, 192, 256)
_MAX_PACKED_WIDTH = 1 << 15  # sums of byte products must fit 32 bits
_FREE_SKETCH_BYTES = 100e6
_TRIAL_CYCLES = 2e8  # of finding principal directions and trying them


class Outlook(NamedTuple):
    """Roughly how much searching a data set has ahead of it."""

    rows: int
    k: int
    scans: int


def _exact_cycles(width: int) -> float:
    """Estimates, here and below, are in processor cycles for one row."""
    return 100 + width


def _score_cycles(depth: int, packing: int) -> float:
    return (depth / packing / 32 + (0.15 if packing == FLOATS else 0.3)) * 16 / processor.REGISTER_LANES


class Screen:
    def __init__(self, recipe: Recipe, width: int, outlook: Outlook) -> None:
        self.recipe, self.width = recipe, width
        depth = recipe.kept or width
        floats = recipe.packing == FLOATS
        self.words = FLOAT_FACTS + depth + bool(recipe.kept) if floats else PACKED_FACTS + -(-depth // recipe.packing)
        self.score_cycles = _score_cycles(depth, recipe.packing)
        self.rounding = (depth + 8) * ROUNDING
        # A sketch as large as the rows is made anew for each search, unless it is small anyway.
        small = (
            self.words <= 0.5 * width + PACKED_FACTS or width < 32 or 4 * self.words * outlook.rows < _FREE_SKETCH_BYTES
        )
        self.worth_keeping = small and outlook.scans > 1
        making = width * (1.5 if floats else 2.2) + recipe.kept * _score_cycles(width, FLOATS)
        self._making_cycles = making / (outlook.scans if self.worth_keeping else 1)

    def cycles(self, k: int, measured: float) -> float:
        return self._making_cycles + k * self.score_cycles + measured * _exact_cycles(self.width)

    def patience(self, k: int, fallback: "Screen") -> float:
        """How many float64 distances a row may take before the fallback would clearly have been faster."""
        return 1.5 + 1.5 * max(fallback.cycles(k, 0) - self.cycles(k, 0), 0) / _exact_cycles(self.width)

    def bounds_pay(self, k: int) -> bool:
        """Keeping bounds and gathering rows costs more than a scan of few narrow centres."""
        return k * self.score_cycles > 25 + 2 * self.words

    def sketch(self, rows: Layout, centers: bool = False) -> Singles:
        levels = processor.CENTER_LEVELS if centers else processor.ROW_LEVELS
        levels = levels if self.recipe.packing == BYTES else processor.HALF_LEVELS
        tiles = aligned((-(-rows.length // LANES), self.words, LANES))
        sketch_rows(
            rows, self.recipe, levels, centers, row_buffer(self.width), aligned((scratch_size(self.recipe),)), tiles
        )
        return tiles

    def panel(self, centers: Centers, by_drift: bool) -> Panel:
        return centers.form((self, by_drift), lambda: self._make_panel(centers, by_drift))

    def _make_panel(self, centers: Centers, by_drift: bool) -> Panel:
        k, recipe = len(centers), self.recipe
        tiles = self.sketch(Layout.of(centers.values), centers=True)
        order, spots, drift = np.arange(k, dtype=np.int32), np.arange(k, dtype=np.int32), np.zeros(k, np.float32)
        if by_drift and centers.drift is not None:
            order = centers.drift.argsort()[::-1].astype(np.int32)
            rank_drift(centers.drift, recipe.unit, order, spots, drift)
        runs = -(-(self.words - PACKED_FACTS) // processor.RUN) if recipe.packing == BYTES else 0
        groups, rests = np.empty((-(-k // GROUP), self.words + runs, GROUP), np.float32), np.zeros(k, np.float32)
        largest, relative = arrange(tiles, order, recipe, 1 - self.rounding, groups, rests)
        slack = 1 + 2 * self.rounding
        slop = Slop(np.float32(self.rounding), np.float32(largest * slack), np.float32(relative * slack))
        return Panel(
            centers.values,
            groups,
            order,
            spots,
            drift,
            rests,
            slop,
            recipe.unit,
            self.words,
            recipe.packing,
            recipe.kept > 0,
        )


class Screens:
    """A data set's screens, fastest first. A block on which one rules out too little moves on to the next."""

    def __init__(self, outlook: Outlook) -> None:
        self.outlook = outlook
        self.chain: list[Screen] = []
        self.lock = threading.Lock()

    def choose(self, sample: Floats, centers: Floats) -> None:
        """Decide from some rows and the first centres."""
        centers = centers[:: -(-len(centers) // SAMPLE_ROWS)]
        points, width, k = np.concatenate([centers, sample]), sample.shape[1], self.outlook.k
        few = points[:: -(-len(points) // 64)]
        origin = np.zeros(padded(width))
        origin[:width] = np.sort(few, axis=0)[len(few) // 4 : len(few) - len(few) // 4].mean(0)  # deaf to outliers
        spreads = np.sort(np.abs(few - origin[:width]).max(1))
        exponent = math.frexp(spreads[len(few) // 2] or spreads[-1])[1]
        plain = Recipe(origin, 2.0 ** -max(exponent, -400), _NO_BASIS, 0, FLOATS)

        self.chain = [Screen(plain, width, self.outlook)]
        best = self.chain[0].cycles(k, 0)
        if processor.HAS_INTEGERS and width <= _MAX_PACKED_WIDTH:
            for packing, measured in ((HALVES, 0.02), (BYTES, 1.2)):
                packed = Screen(plain._replace(packing=packing), width, self.outlook)
                if packed.cycles(k, measured) < 0.9 * best:
                    self.chain.insert(0, packed)
                    best = packed.cycles(k, measured)
        if best * self.outlook.rows * self.outlook.scans > 10 * _TRIAL_CYCLES and best > 3 * _exact_cycles(width):
            with _blas().limit(limits=1):  # its idle threads would spin on the cores that the search needs
                trials = self._try_short_rows(
                    plain._replace(packing=BYTES if processor.HAS_INTEGERS else FLOATS), points, len(centers)
                )
            self.chain[:0] = [short for cycles, short in trials if cycles < 0.9 * best]

    def _try_short_rows(self, whole: Recipe, points: Floats, centers: int) -> list[tuple[float, Screen]]:
        """Estimate the cost at each short width, from how many centres it leaves for a few held-out rows."""
        width, k, held_out = points.shape[1], self.outlook.k, 48
        widths = [kept for kept in _SHORT_WIDTHS if kept <= min(width, len(points)) // 3]
        if not widths:
            return []
        points = ((points - whole.origin[:width]) * whole.unit).clip(-1e3, 1e3).astype(np.float32)
        points, queries = points[:-held_out], points[-held_out:]
        basis = _principal_directions(points, widths[-1])
        stand_ins = points[: min(k, max(centers, SAMPLE_ROWS // 2))]
        norms = np.square(queries).sum(1)[:, None], np.square(stand_ins).sum(1)
        reach = (norms[1] - 2 * queries @ stand_ins.T).min(1, keepdims=True)
        trials = []
        for kept in widths:
            heads = queries @ basis[:, :kept], stand_ins @ basis[:, :kept]
            rests = [
                np.sqrt((norm.ravel() - np.square(head).sum(1)).clip(0))
                for norm, head in zip(norms, heads, strict=True)
            ]
            scores = norms[1] - 2 * (heads[0] @ heads[1].T + np.outer(*rests))
            rivals = ((scores <= reach).sum() / held_out - 1) * k / len(stand_ins)
            screen = Screen(whole._replace(kept=kept), width, self.outlook)
            trials.append((screen.cycles(k, 1.5 + rivals), screen))
        cycles, screen = min(trials, key=lambda trial: trial[0])
        return [
            (
                cycles,
                Screen(
                    screen.recipe._replace(basis=grouped_basis(basis[:, : screen.recipe.kept])), width, self.outlook
                ),
            )
        ]


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


def _principal_directions(points: Singles, count: int) -> Singles:
    """About the leading `count`, largest first, from one randomised power step."""
    guess = points.T @ np.random.default_rng(0).standard_normal((len(points), count), dtype=np.float32)
    span = np.linalg.qr(points.T @ (points @ guess))[0]
    heads = points @ span
    directions: Singles = span @ np.linalg.eigh(heads.T @ heads)[1][:, ::-1]
    return directions


def grouped_basis(directions: Singles) -> Singles:
    """An orthonormal basis of the same span, turned at random so that no coordinate dwarfs the others in a byte."""
    width, kept = directions.shape
    turn = np.linalg.qr(np.random.default_rng(0).standard_normal((kept, kept)))[0]
    groups = np.zeros((FLOAT_FACTS + width, -(-kept // GROUP) * GROUP), np.float32)
    groups[FLOAT_FACTS:, :kept] = np.linalg.qr(directions @ turn)[0]
    return np.ascontiguousarray(groups.reshape(len(groups), -1, GROUP).transpose(1, 0, 2))
