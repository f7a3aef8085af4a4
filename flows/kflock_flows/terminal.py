"""Text for a terminal. Names from users' data are printed as they are, with control characters spelt out."""

import re
import sys
import unicodedata
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from kflock.config.secrets import redact
from kflock.progress import Lines, Reporter

if TYPE_CHECKING:
    from kflock.results.describe import Listing
    from kflock.results.stored import Result

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_STRETCH = 1 << 20
_WORDY_COLUMNS = ("settings", "note", "top terms", "set apart by")


def harmless(text: str) -> str:
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _width(text: str) -> int:
    return len(text) + sum(unicodedata.east_asian_width(letter) in "WF" for letter in text if not letter.isascii())


def _aligned(listing: Listing) -> Iterator[str]:
    rows = [[harmless(cell) for cell in row] for row in (listing.heads, *listing.rows)]
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        gaps = [" " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)]
        cells = [
            cell + gap if head in _WORDY_COLUMNS else gap + cell
            for head, cell, gap in zip(listing.heads, row, gaps, strict=True)
        ]
        yield "  ".join(cells).rstrip()


def print_parts(parts: Iterable[str | Listing]) -> None:
    for part in parts:
        print(harmless(part) if isinstance(part, str) else "\n".join(["", *_aligned(part), ""]))


def member_lines(result: Result) -> Iterator[str]:
    """Each cluster's rows, by id or else by number."""
    import numpy as np

    sizes, rows = result.read("sizes"), result.array("labels").size
    # Some clusters at a time, so that memory does not grow with the rows.
    batches = np.append(np.cumsum(sizes) // (2 * _STRETCH), -1)
    for batch in dict.fromkeys(batches.tolist()):
        names, labels = [], []
        ids, stream = result.stream("ids") if "ids" in result else None, result.stream("labels")
        for start in range(0, rows, _STRETCH):
            found = stream.take(min(_STRETCH, rows - start))
            named = ids.take(len(found)) if ids else np.arange(start, start + len(found))
            names.append(named[batches[found] == batch])
            labels.append(found[batches[found] == batch])
        joined = np.concatenate(labels)
        order = joined.argsort(kind="stable")
        clusters, firsts = np.unique(joined[order], return_index=True)
        for label, members in zip(clusters, np.split(np.concatenate(names)[order], firsts[1:]), strict=False):
            yield f"{'left out' if label < 0 else f'cluster {label}'} ({len(members):,} rows)"
            yield from (f"  {name}" for name in members.tolist())


def tree_lines(result: Result) -> Iterator[str]:
    from kflock.results.tree import tree_of

    model = result.model()
    linkage, sizes = tree_of(model), model.outcome.sizes.tolist()
    for left, right in linkage[:, :2].astype(int).tolist():
        sizes.append(sizes[left] + sizes[right])
    waiting = [(len(sizes) - 1, "", "")]
    while waiting:
        node, lead, indent = waiting.pop()
        if node <= len(linkage):
            yield f"{lead}cluster {node} ({sizes[node]:,} rows)"
            continue
        left, right, height, _ = linkage[node - len(linkage) - 1]
        yield f"{lead}join at {height:.4g} ({sizes[node]:,} rows)"
        waiting += [(int(right), f"{indent}└─ ", f"{indent}   "), (int(left), f"{indent}├─ ", f"{indent}│  ")]


class _Plain(Lines):
    def say(self, line: str) -> None:
        super().say(harmless(redact(line)))


class _Bar(_Plain):
    def __init__(self, progress: Any) -> None:
        self._progress, self._task = progress, progress.add_task("start", total=None, detail="")

    def stage(self, name: str) -> None:
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(name, total=None, detail="")

    def step(self, number: int, limit: int, inertia: float) -> None:
        self._progress.update(
            self._task, completed=number, total=limit + 1, detail=f"step {number}, inertia {inertia:.6g}"
        )


@contextmanager
def progress() -> Iterator[Reporter]:
    """A bar on a terminal, and plain lines elsewhere."""
    if not sys.stderr.isatty():
        yield _Plain()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), "{task.fields[detail]}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=False) as bar:
        yield _Bar(bar)
