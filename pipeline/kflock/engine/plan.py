"""How a memory budget is spent: what the work needs, how many threads that allows, and what is left to hold blocks."""

from dataclasses import dataclass, replace

from kflock.engine.blocks import Input
from kflock.errors import InputError
from kflock.resources import LIBRARY_BYTES, SMALLEST_SPOOL, SPOOL_SHARE, format_bytes

_SEARCH_CELL_BYTES = 4  # a quantised copy of a row is at most float32
_SEARCH_ROW_BYTES = 64  # a row's labels, bounds and cost, and NumPy's temporary copies of them
_STATISTICS_CELLS = 16  # beside each centre's features: its statistics, and padding
_DRIVER_TABLES = 8  # of centres by features, for each run: the centres, the last and the best ones, sums and copies
_THREAD_TABLES = 3  # for each run: a block's sums, its sibling's, and their merge
_SCRATCH_BYTES = 1024  # that a thread's scores take for each centre
_CHUNK_COPIES = 4  # of a lazy input: a chunk as it is stored, decoded and copied, and the end of the one before
_ADVICE_MARGIN = 1.01  # so that the figure in the message is still enough once it is rounded


@dataclass(frozen=True)
class Needs:
    """What some work asks of the process that drives it. Each algorithm declares its own, and stages add them up."""

    centers: int = 0  # the most that one run has at a time
    runs: int = 1  # that advance side by side
    held_rows: int = 0  # sampled rows that all of them hold at once
    searches: int = 0  # of all rows, for centres that move a little each time: it tells whether caches will pay

    def then(self, later: Needs) -> Needs:
        """Returns the needs of this work followed by another."""
        return Needs(
            centers=max(self.centers, later.centers),
            runs=max(self.runs, later.runs),
            held_rows=max(self.held_rows, later.held_rows),
            searches=self.searches + later.searches,
        )

    def side_by_side(self, count: int) -> Needs:
        """Returns the needs of so many copies of this work, which share their passes."""
        return replace(self, runs=self.runs * count, held_rows=self.held_rows * count)

    def on_sample(self, rows: int) -> Needs:
        """Returns the needs of this work where it runs on a sample in memory, and so searches no other rows."""
        return replace(self, held_rows=self.held_rows + rows, searches=0)


@dataclass(frozen=True)
class Plan:
    """One process's budget in bytes, and its threads."""

    memory: int
    threads: int
    working: int  # for libraries, centres, samples and each thread's block

    @property
    def cache(self) -> int:
        """The bytes left to hold blocks between passes."""
        return self.memory - self.working


def make_plan(source: Input, needs: Needs, memory: int, most_threads: int) -> Plan:
    """Returns the plan with as many threads as the memory allows, or refuses work that does not fit with one."""
    searched_row = source.row_bytes + _SEARCH_CELL_BYTES * source.row_cells + _SEARCH_ROW_BYTES
    tables = needs.runs * needs.centers * (source.shape[1] + _STATISTICS_CELLS) * 8  # one for each run, in float64
    waiting_nodes = source.block_count.bit_length()  # of the merge tree: one on each level
    samples = needs.held_rows * (source.row_bytes + searched_row)  # as drawn, and as searched
    shared = LIBRARY_BYTES + tables * (_DRIVER_TABLES + waiting_nodes) + samples

    per_thread = source.block_rows * searched_row + _THREAD_TABLES * tables + _SCRATCH_BYTES * needs.centers
    if source.lazy:
        per_thread += _CHUNK_COPIES * source.row_bytes * max(source.values.chunks[0])

    threads = min(most_threads, (memory - shared - source.held_bytes) // per_thread)
    if threads < 1:
        raise _too_little_memory(source, shared + per_thread, memory)
    return Plan(memory, threads, shared + source.held_bytes + threads * per_thread)


def _too_little_memory(source: Input, working: int, memory: int) -> InputError:
    needed: float = working + source.held_bytes
    if source.held_bytes > SMALLEST_SPOOL:  # with more memory, more parsed rows would be held
        needed = max(needed, working / (1 - SPOOL_SHARE))
    remedy = "lower k, or store the input in smaller chunks" if source.lazy else "or lower k"
    return InputError(
        f"This job needs {format_bytes(_ADVICE_MARGIN * needed)} of memory in each process, "
        f"but may use {format_bytes(memory)}. Raise compute.memory, {remedy}."
    )
