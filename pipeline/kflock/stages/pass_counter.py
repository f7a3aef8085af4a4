"""Counts a fit's passes over all rows, so that a resumed fit reports what an unbroken one would."""

from collections.abc import Callable
from typing import override

from kflock.algorithms.checkpointing import Checkpointer, State
from kflock.engine import Dataset, Steps, counted


class PassCounter:
    """A count of passes over all rows."""

    def __init__(self, passes: int = 0) -> None:
        self.passes = passes

    def _count(self) -> None:
        self.passes += 1

    def run[T](self, steps: Steps[T], sample: Dataset | None = None) -> Steps[T]:
        """Runs an algorithm and counts its passes, unless it runs on a `sample`, which it then does at once."""
        if sample is not None:
            return sample.run(steps)
        return (yield from counted(steps, self._count))


class CountingCheckpointer(Checkpointer):
    """Saves a counter with each state, and sets it again when that state is loaded."""

    def __init__(self, inner: Checkpointer, counter: PassCounter) -> None:
        self._inner = inner
        self._counter = counter

    @override
    def load(self, name: str) -> State | None:
        if state := self._inner.load(name):
            self._counter.passes = int(state["passes"])
        return state

    @override
    def save(self, name: str, state: Callable[[], State]) -> None:
        self._inner.save(name, lambda: state() | {"passes": self._counter.passes})

    @override
    def part(self, name: object) -> Checkpointer:
        return CountingCheckpointer(self._inner.part(name), self._counter)
