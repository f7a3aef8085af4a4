"""Text for a terminal. Names from users' data are printed as they are, with control characters spelt out."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, override

from kflock.config.secrets import redact
from kflock.progress import LineReporter, Reporter

if TYPE_CHECKING:
    from kflock.results.report.describe import TextTable
    from kflock.results.store.stored import StoredResult

_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")
_READ_ROWS = 1 << 20  # at a time
_BATCH_ROWS = 1 << 21  # that are held to be sorted: a few hundred MB of ids at most
_WORDY_COLUMNS = ("settings", "note", "top terms", "set apart by")


def harmless(text: str) -> str:
    """Returns text with its control characters spelt out."""
    return _CONTROL.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def _aligned(table: TextTable) -> str:
    from tabulate import tabulate

    rows = [[harmless(cell) for cell in row] for row in table.rows]
    sides = ["left" if head in _WORDY_COLUMNS else "right" for head in table.heads]
    return tabulate([table.heads, *rows], tablefmt="plain", colalign=sides, disable_numparse=True)


def print_parts(parts: Iterable[str | TextTable]) -> None:
    """Prints lines and tables."""
    for part in parts:
        print(harmless(part) if isinstance(part, str) else f"\n{_aligned(part)}\n")


def member_lines(result: StoredResult) -> Iterator[str]:
    """Yields each cluster's rows, by id or else by number. It reads a batch of clusters at a time, to bound memory."""
    import numpy as np

    batch_of_cluster = np.cumsum(result.read("sizes")) // _BATCH_ROWS
    batch_of_label = np.append(batch_of_cluster, -1)  # the rows left out, with label -1, come last
    for batch in dict.fromkeys(batch_of_label.tolist()):
        names, labels = _members_of(result, batch_of_label == batch)
        order = labels.argsort(kind="stable")
        clusters, firsts = np.unique(labels[order], return_index=True)
        for label, members in zip(clusters, np.split(names[order], firsts[1:]), strict=False):
            title = "left out" if label < 0 else f"cluster {label}"
            yield f"{title} ({len(members):,} rows)"
            yield from (f"  {name}" for name in members.tolist())


def _members_of(result: StoredResult, is_wanted: Any) -> tuple[Any, Any]:
    """Returns the names and labels of the rows whose label is wanted."""
    import numpy as np

    rows = result.array("labels").size
    id_stream = result.stream("ids") if "ids" in result else None
    label_stream = result.stream("labels")
    found_names = []
    found_labels = []
    for start in range(0, rows, _READ_ROWS):
        labels = label_stream.take(min(_READ_ROWS, rows - start))
        names = id_stream.take(len(labels)) if id_stream else np.arange(start, start + len(labels))
        found_names.append(names[is_wanted[labels]])
        found_labels.append(labels[is_wanted[labels]])
    return np.concatenate(found_names), np.concatenate(found_labels)


def tree_lines(result: StoredResult) -> Iterator[str]:
    """Yields the clusters' hierarchy, drawn as a tree."""
    from kflock.results.tree import tree_of

    model = result.model()
    linkage = tree_of(model)
    sizes = model.clusters.sizes.tolist()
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


class _Plain(LineReporter):
    """Prints lines that hold no credentials or control characters."""

    @override
    def say(self, line: str) -> None:
        super().say(harmless(redact(line)))


class _Bar(_Plain):
    """Shows steps on a progress bar."""

    def __init__(self, progress: Any) -> None:
        self._progress = progress
        self._task = progress.add_task("start", total=None, detail="")

    @override
    def stage(self, name: str) -> None:
        self._progress.remove_task(self._task)
        self._task = self._progress.add_task(name, total=None, detail="")

    @override
    def step(self, number: int, limit: int, inertia: float) -> None:
        self._progress.update(
            self._task, completed=number, total=limit + 1, detail=f"step {number}, inertia {inertia:.6g}"
        )


@contextmanager
def progress() -> Iterator[Reporter]:
    """Gives a reporter: a bar on a terminal, and plain lines elsewhere."""
    if not sys.stderr.isatty():
        yield _Plain()
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TimeElapsedColumn

    columns = "{task.description}", BarColumn(), "{task.fields[detail]}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=False) as bar:
        yield _Bar(bar)
