"""Learning column statistics: the means and spreads that filling and scaling need, before any row can be prepared."""

from collections.abc import Callable
from dataclasses import replace

from kflock.engine import Dataset, Input, Needs
from kflock.sources.preprocessing.statistics import learn
from kflock.stages.load import LoadedInput
from kflock.stages.pass_counter import PassCounter

_NEEDS = Needs(centers=1)  # the columns' moments take about the room of one centre


def learn_statistics(loaded: LoadedInput, open_rows: Callable[[Input, Needs], Dataset]) -> LoadedInput:
    """Returns the input with a preparation that has its statistics. That takes up to two passes, if it lacks any."""
    if not loaded.preparation.needs_statistics:
        return loaded
    unprepared = loaded.source.rows
    loaded.preparation.require_dense(unprepared)
    counter = PassCounter()
    with open_rows(replace(unprepared, needs_check=False), _NEEDS) as data:  # missing cells are still to be filled
        preparation = data.run(counter.run(learn(loaded.preparation, unprepared.features)))
    return replace(loaded, preparation=preparation, passes=counter.passes)
