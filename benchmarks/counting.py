"""Counts a fit's passes from the side of its source."""

from kflock.config import ModelSettings
from kflock.engine import Dataset, Input
from kflock.engine.plan import Plan
from kflock.metrics import EUCLIDEAN
from kflock.progress import SILENT
from kflock.sources.preprocessing.preparation import Preparation
from kflock.stages.fitting import Fitting


class CountingRows:
    def __init__(self, rows):
        self.rows, self.shape, self.dtype, self.reads = rows, rows.shape, rows.dtype, []

    def __getitem__(self, wanted):
        self.reads.append(len(found := self.rows[wanted]))
        return found


def counted_passes(rows, **settings):
    """The passes that a fit reports, and how often it read the rows with no memory to cache any."""
    source, model = CountingRows(rows), ModelSettings(**settings)
    data = Dataset(Input(source), EUCLIDEAN, model.k, scans=2, plan=Plan(memory=0, threads=2, working=0))
    with data, Fitting(data, model, Preparation(), None, SILENT) as fitting:
        data.run(fitting.seed())
        data.run(fitting.iterate())
        outcome, _ = data.run(fitting.label(None))
    return outcome.passes, sum(source.reads) / len(rows)
