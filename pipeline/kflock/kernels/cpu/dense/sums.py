"""Changes to the clusters' sums of dense rows."""

from dataclasses import dataclass

import numpy as np

from kflock.arrays import Floats, Labels
from kflock.kernels.cpu.jit import kernel
from kflock.kernels.cpu.simd.vectors import pointer


@dataclass(slots=True)
class DenseSums:
    """Changes to the sums of the listed clusters alone. Late in a fit, few clusters have any."""

    clusters: Labels
    values: Floats  # a line for each of them, padded to whole octets

    def __add__(self, other: DenseSums) -> DenseSums:
        if self.clusters.tobytes() == other.clusters.tobytes():
            return DenseSums(self.clusters, self.values + other.values)
        clusters = np.union1d(self.clusters, other.clusters)
        values = np.zeros((len(clusters), self.values.shape[1]))
        for part in (self, other):
            _add_lines(part.values, clusters.searchsorted(part.clusters).astype(np.int32), values)
        return DenseSums(clusters, values)

    def add_to(self, totals: Floats) -> None:
        """Adds the changes to a table of clusters by features."""
        _add_lines(self.values, self.clusters, totals)


@kernel
def _add_lines(values: Floats, lines: Labels, totals: Floats) -> None:
    for index in range(len(lines)):
        source = pointer(values[index])
        target = pointer(totals[lines[index]])
        for feature in range(min(values.shape[1], totals.shape[1])):
            target[feature] += source[feature]
