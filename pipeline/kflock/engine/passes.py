"""Passes: one map-reduce over all the blocks of a data set.

An algorithm is a generator, which yields a `Pass` and is sent the merged result. So it knows nothing of where the rows
are, and several algorithms can share each pass. `Dataset.run` drives one to its end.
"""

import functools
import operator
import os
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple

from kflock.engine.blocks import Block

type RunId = bytes  # names one run of an algorithm, in each block's run cache


def new_run_id() -> RunId:
    """Returns an id that no other run has, in any process."""
    return os.urandom(12)


class Pass(NamedTuple):
    """What to compute from each block, and how two neighbours' results merge. It may be pickled."""

    visit: Callable[[Block], Any]  # its result must be the same with or without the block's run cache
    merge: Callable[[Any, Any], Any] = operator.add
    run_ids: tuple[RunId, ...] = ()  # the runs whose cache is still wanted; all others' is dropped


type Steps[T] = Generator[Pass, Any, T]  # an algorithm that returns a T


def counted[T](steps: Steps[T], count: Callable[[], None]) -> Steps[T]:
    """Runs an algorithm, and calls `count` after each of its passes."""
    reply = None
    while True:
        try:
            request = steps.send(reply)
        except StopIteration as done:
            result: T = done.value
            return result
        reply = yield request
        count()


def together[T](runs: Sequence[Steps[T]]) -> Steps[list[T]]:
    """Runs algorithms side by side, so that one pass serves every one that is not yet done. Returns their results."""
    if len(runs) == 1:
        return [(yield from runs[0])]
    results: dict[int, T] = {}
    replies: dict[int, Any] = dict.fromkeys(range(len(runs)))
    while True:
        requests: dict[int, Pass] = {}
        for number, reply in replies.items():
            try:
                requests[number] = runs[number].send(reply)
            except StopIteration as done:
                results[number] = done.value
        if not requests:
            return [results[number] for number in range(len(runs))]
        merged = yield _as_one_pass(list(requests.values()))
        replies = dict(zip(requests, merged, strict=True))


def _as_one_pass(requests: list[Pass]) -> Pass:
    visit = functools.partial(_visit_each, [request.visit for request in requests])
    merge = functools.partial(_merge_each, [request.merge for request in requests])
    return Pass(visit, merge, tuple(run_id for request in requests for run_id in request.run_ids))


def _visit_each(visits: list[Callable[[Block], Any]], block: Block) -> list[Any]:
    return [visit(block) for visit in visits]


def _merge_each(merges: list[Callable[[Any, Any], Any]], lefts: list[Any], rights: list[Any]) -> list[Any]:
    return [merge(left, right) for merge, left, right in zip(merges, lefts, rights, strict=True)]
