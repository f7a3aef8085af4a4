"""Passes, and the fixed tree in which their blocks' results merge.

An algorithm is a generator: it yields a `Pass` and is sent the merged result. So it knows nothing of where the rows
are, and several can share each pass.
"""

import functools
import operator
import threading
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from kflock.engine.blocks import Block


class Pass(NamedTuple):
    visit: Callable[[Block], Any]  # its result must not depend on the block's notes
    merge: Callable[[Any, Any], Any] = operator.add
    tracks: tuple[bytes, ...] = ()  # the notes that are still wanted


type Steps[T] = Generator[Pass, Any, T]
type Nodes = dict[tuple[int, int], Any]  # by height and place


class MergeTree:
    """Merges neighbours as soon as both are there, so the result is the same in whatever order they come."""

    def __init__(self, merge: Callable[[Any, Any], Any], leaves: int) -> None:
        self.nodes: Nodes = {}
        self._merge, self._leaves, self._lock = merge, leaves, threading.Lock()

    def add(self, height: int, place: int, value: Any) -> None:
        while 1 << height < self._leaves:
            if (place ^ 1) << height < self._leaves:
                with self._lock:
                    if (height, place ^ 1) not in self.nodes:
                        self.nodes[height, place] = value
                        return
                    sibling = self.nodes.pop((height, place ^ 1))
                value = self._merge(sibling, value) if place & 1 else self._merge(value, sibling)
            height, place = height + 1, place >> 1
        self.nodes[height, place] = value

    def result(self) -> Any:
        (root,) = self.nodes.values()
        return root


def counted[T](steps: Steps[T], count: Callable[[], None]) -> Steps[T]:
    """The same steps, with a call of `count` after each pass."""
    reply = None
    while True:
        try:
            request = steps.send(reply)
        except StopIteration as done:
            result: T = done.value
            return result
        reply = yield request
        count()


def _visit_each(visits: list[Callable[[Block], Any]], block: Block) -> list[Any]:
    return [visit(block) for visit in visits]


def _merge_each(merges: list[Callable[[Any, Any], Any]], lefts: list[Any], rights: list[Any]) -> list[Any]:
    return [merge(left, right) for merge, left, right in zip(merges, lefts, rights, strict=True)]


def together[T](runs: Sequence[Steps[T]]) -> Steps[list[T]]:
    """Run algorithms side by side: one pass serves every one that is not yet done."""
    if len(runs) == 1:
        return [(yield from runs[0])]
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(runs)))
    while True:
        wanted: dict[int, Pass] = {}
        for number, reply in replies.items():
            try:
                wanted[number] = runs[number].send(reply)
            except StopIteration as done:
                results[number] = done.value
        if not wanted:
            return [results[number] for number in range(len(runs))]
        visits, merges, tracks = map(list, zip(*wanted.values(), strict=True))
        merged = yield Pass(
            functools.partial(_visit_each, visits), functools.partial(_merge_each, merges), sum(tracks, ())
        )
        replies = dict(zip(wanted, merged, strict=True))
