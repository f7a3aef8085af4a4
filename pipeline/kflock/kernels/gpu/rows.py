"""A block of dense rows for a GPU. Its values and its sketches each lie on the card if they fit, or else stream."""

from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from kflock.arrays import Floats, Indices, Labels, Matrix, is_on_gpu
from kflock.kernels.centers import Centers
from kflock.kernels.dense import DenseRows
from kflock.kernels.gpu import exact, moves
from kflock.kernels.gpu.arrays import GpuArray
from kflock.kernels.gpu.card import card_named, host_bytes, is_on_card
from kflock.kernels.gpu.layout import Layout, find_directions
from kflock.kernels.gpu.screen import search
from kflock.kernels.gpu.settle import list_rivals
from kflock.kernels.gpu.sketch import Sketches, frame_of, sketch
from kflock.kernels.gpu.totals import GpuTally, tensor_of
from kflock.kernels.layout import readable
from kflock.kernels.rows import Assignment, Found, Pairs, Rows
from kflock.kernels.screen import Screens
from kflock.metrics import Metric

_TABLES = 20  # of the centres' size, that the threads, the merges and the runs hold at once
_PAIRS_AT_ONCE = 1 << 22  # of a rows x centres table


class GpuRows(Rows):
    def __init__(self, values: Matrix, metric: Metric, screens: Screens) -> None:
        self.metric, self._screens = metric, screens
        self._card = card = values.card if is_on_gpu(values) else card_named(screens.outlook.device)
        self._spare = _TABLES * 8 * screens.outlook.k * values.shape[1]
        self.values = values if is_on_gpu(values) else GpuArray(card.store(readable(values), self._spare), card)
        tensor = self.values.tensor
        directions = find_directions(card, tensor, metric.centered, self._spare) if metric.normalised else None
        self._layout = Layout.of(tensor, directions)
        self._sketches: Sketches | None = None
        self._weights: tuple[Floats | None, Tensor | None] = None, None

    @property
    def extra_bytes(self) -> int:
        return host_bytes(self._layout.directions, self._weights[1], *(self._sketches or ()))

    @property
    def directions(self) -> Floats | None:  # type: ignore[override]
        directions = self._layout.directions
        return None if directions is None else self._card.download(directions)

    def points(self, indices: Indices) -> Floats:
        return DenseRows(np.asarray(self.values[indices]), self.metric, self._screens).points(np.arange(len(indices)))

    def fingerprints(self) -> NDArray[np.uint64]:
        with self._card.turn():
            wait = self._card.start_download(exact.hash_rows(self._card, self._layout))
        return wait()

    def costs(self, centers: Centers, labels: Labels) -> Floats:
        card = self._card
        with card.turn():
            wait = card.start_download(exact.measure(card, self._layout, tensor_of(centers, card), card.upload(labels)))
        return wait()

    def all_costs(self, centers: Centers) -> Floats:
        card, k = self._card, len(centers)
        table = np.empty(len(self) * k)
        for first in range(0, len(table), _PAIRS_AT_ONCE):
            with card.turn():
                pairs = torch.arange(first, min(first + _PAIRS_AT_ONCE, len(table)), device=card.device)
                places, labels = (pairs // k).int(), (pairs % k).int()
                costs = exact.measure_pairs(card, self._layout, places, tensor_of(centers, card), labels)
            table[first : first + len(costs)] = card.download(costs)
        return table.reshape(len(self), k)

    def closer(self, centers: Centers, limits: Floats) -> Pairs:
        card, sketches = self._card, self._sketched(centers)
        with card.turn():
            places, labels = list_rivals(
                card, sketches, self._panel(centers), len(centers), self._frame, card.upload(limits)
            )
            costs = exact.measure_pairs(card, self._layout, places, tensor_of(centers, card), labels)
            waits = [card.start_download(part) for part in (places, labels, costs)]
        rivals = Pairs(*(wait() for wait in waits))
        closer = rivals.costs < limits[rivals.rows]
        return Pairs(rivals.rows[closer], rivals.labels[closer], rivals.costs[closer])

    def tally(self, centers: Centers, before: Assignment | None, after: Assignment, weights: Floats | None) -> GpuTally:
        card, stored_weights = self._card, self._stored(weights)
        with card.turn():
            old = None if before is None else card.fetch(before.padded.tensor)
            listed = moves.list_moves(card, old, card.fetch(after.padded.tensor), stored_weights, len(centers))
        count = int(listed.wait_for_count()[0])
        with card.turn():
            table = moves.sum_moves(card, self._layout, stored_weights, tensor_of(centers, card), listed, count)
        return GpuTally(card, table)

    def _search(self, centers: Centers, known: Assignment | None, carry: bool, barred: Any) -> Found:
        card = self._card
        if not len(self):
            return Found(GpuArray(card.empty(0, dtype=torch.int32), card), None, False)
        sketches = self._sketched(centers)
        with card.turn():
            own = card.fetch(barred.tensor) if len(barred) else None
            labels = search(card, self._layout, sketches, tensor_of(centers, card), self._panel(centers), own)
            stays = is_on_card(known.padded.tensor) if known else card.has_room(labels.nbytes)
            return Found(GpuArray(labels if stays else card.park(labels), card), None, tied=True)

    def _stored(self, weights: Floats | None) -> Tensor | None:
        """A block brings the same weights to every pass, so they are copied once."""
        if weights is not self._weights[0]:
            self._weights = weights, None if weights is None else self._card.store(weights, self._spare)
        return self._weights[1]

    def _sketched(self, centers: Centers) -> Sketches:
        if self._sketches is None:
            recipe = self._screens.prepare_for(self, centers).all[0].recipe
            with self._card.turn():
                self._frame = frame_of(self._card, recipe)
            self._sketches = sketch(self._card, self._layout, self._frame, self._spare)
        return self._sketches

    def _panel(self, centers: Centers) -> Sketches:
        """The centres' sketches, which all the blocks of a data set share."""
        card = self._card
        return centers.form(
            (card, self._screens), lambda: sketch(card, Layout.of(tensor_of(centers, card)), self._frame)
        )
