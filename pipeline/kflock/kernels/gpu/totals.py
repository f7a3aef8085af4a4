"""Tallies, sums and centres that stay on the card: with many centres, copying them would take longer than a step."""

import functools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from kflock.arrays import Floats
from kflock.kernels.centers import LEAST_DRIFT, Centers
from kflock.kernels.gpu.arrays import GpuArray
from kflock.kernels.gpu.card import Card, card_named
from kflock.kernels.gpu.layout import find_directions
from kflock.kernels.tally import COST, FACTS, MOVES, ROWS, WEIGHT
from kflock.metrics import Metric


class GpuCenters(Centers):
    """Centres that are copied to the host only if someone reads their values."""

    def __init__(self, card: Card, tensor: Tensor, parent: bytes, drift: Floats) -> None:
        self.card, self.tensor = card, tensor
        self._descend(parent, drift)

    def __len__(self) -> int:
        return len(self.tensor)

    @functools.cached_property
    def values(self) -> Floats:  # type: ignore[override]
        return self.card.download(self.tensor).copy()


def tensor_of(centers: Centers, card: Card) -> Tensor:
    """The centres' values on a card."""
    if isinstance(centers, GpuCenters) and centers.card is card:
        return centers.tensor
    return centers.form(card, lambda: card.upload(centers.values))


class GpuSums(GpuArray):
    """The clusters' weighted sums of rows, or changes to them."""

    def added_to(self, totals: Floats | GpuSums) -> GpuSums:
        with self.card.turn():
            earlier = totals.tensor if isinstance(totals, GpuSums) else self.card.upload(totals)
            return GpuSums(earlier + self.tensor, self.card)

    def means(self, old: Centers, facts: Floats, changes: Floats, metric: Metric) -> Centers:
        """As `Centers.recentered`."""
        card, weights = self.card, facts[:, WEIGHT]
        moves = (changes[:, MOVES] != 0) & (facts[:, ROWS] != 0) & (weights > 0)
        with card.turn():
            before, masses = tensor_of(old, card), card.upload(np.where(moves, weights, 0.0)[:, None])
            if metric.normalised:
                shifts, scales = card.fetch(find_directions(card, self.tensor, metric.centered)).split(1, dim=1)
                means = (self.tensor - shifts) * scales
                masses = torch.where((masses > 0) & (scales > 0), 1 / scales, 0.0)  # the lengths of the sums
            else:
                means = self.tensor / masses
            after = torch.where(masses > 0, means, before)
            moved = (after - before).square().sum(1, keepdim=True)
            wait = card.start_download(torch.cat([moved, masses], 1))
        squares, mass = wait().T
        facts[:, COST] -= squares * mass
        return GpuCenters(card, after, old.token, np.sqrt(squares).clip(LEAST_DRIFT))


class GpuTally:
    """A line for each cluster: the change to its sum, and then to its facts."""

    def __init__(self, card: Card, table: Tensor) -> None:
        self._card, self._table = card, table

    def __add__(self, other: GpuTally) -> GpuTally:
        with self._card.turn():
            return GpuTally(self._card, self._table + other._table)

    def __reduce__(self) -> tuple[Any, ...]:
        return _tally_here, (self._card.download(self._table),)

    @functools.cached_property
    def facts(self) -> Floats:
        return self._card.download(self._table[:, -FACTS:]).copy()

    @property
    def sums(self) -> GpuSums:
        return GpuSums(self._table[:, :-FACTS], self._card)


def _tally_here(table: Floats) -> GpuTally:
    card = card_named("cuda")
    with card.turn():
        return GpuTally(card, card.upload(table))
