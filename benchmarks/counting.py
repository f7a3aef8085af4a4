"""Counts a fit's passes from the side of its source."""

from kflock.config import ModelSettings
from kflock.engine import Dataset, Input
from kflock.engine.plan import Plan
from kflock.metrics import EUCLIDEAN
from kflock.sources.preprocessing.preparation import Preparation
from kflock.stages.fit import fit_clusters


class CountingRows:
    def __init__(self, rows):
        self.rows = rows
        self.shape = rows.shape
        self.dtype = rows.dtype
        self.reads = []

    def __getitem__(self, wanted):
        found = self.rows[wanted]
        self.reads.append(len(found))
        return found


def counted_passes(rows, **settings):
    """The passes that a fit reports, and how often it read the rows with no memory to cache any."""
    source = CountingRows(rows)
    model = ModelSettings(**settings)
    with Dataset(Input(source), EUCLIDEAN, model.k, searches=2, plan=Plan(memory=0, threads=2, working=0)) as data:
        clusters, _ = data.run(fit_clusters(data, model, Preparation()))
    return clusters.passes, sum(source.reads) / len(rows)
