"""Runs passes on a Dask cluster.

Each `Partition` is the result of a Dask task, so it stays on a worker as a future. A pass is one more task for each
partition, which returns a few nodes of the merge tree, and the driver merges those. A partition's rows and bounds are
only its cache. So when its worker dies, Dask makes it anew elsewhere, and no earlier pass is replayed. Where kflock
placed the partitions, the next pass shares all the blocks out again, as after a join, and every cache starts empty.
"""

import math
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any, NamedTuple

import cloudpickle
import dask
import distributed

from kflock.engine.blocks import Input
from kflock.engine.executors import DatasetSpec
from kflock.engine.executors.dask_workers import usable_workers
from kflock.engine.executors.threads import Partition
from kflock.engine.lazy import paired_pieces
from kflock.engine.merge_tree import Nodes
from kflock.engine.passes import Pass
from kflock.engine.plan import Plan
from kflock.errors import KflockError, RunError
from kflock.storage import Place

_PIECE_BYTES = 256e6  # the most in one partition of a user's array: about the chunk size that suits Dask

type Planner = Callable[[int, int], Plan]  # takes a worker's threads, and its own memory limit or 0


class _RemotePartition(NamedTuple):
    """A partition on the cluster."""

    future: Any
    worker: str | None  # where its tasks should run, while that worker lives; None leaves it to Dask


class DaskExecutor:
    """Keeps a data set's partitions on the workers of a cluster, and runs passes on them.

    An input that kflock opened is cut into one partition for each worker, which reads its own rows. A user's own Dask
    array (`is_users_array`) may lie on the cluster already, so Dask computes its pieces and decides where they go.
    Before either, each worker must show that it can reach the places in `must_see`.
    """

    def __init__(
        self,
        spec: DatasetSpec,
        source: Input,
        client: Any,
        planner: Planner,
        is_users_array: bool,
        must_see: Sequence[Place],
    ) -> None:
        self._spec = spec
        self._source = source
        self._client = client
        self._planner = planner
        self._is_users_array = is_users_array
        self._must_see = must_see
        self._workers: set[str] = set()  # that were there when the partitions were made
        self._partitions: list[_RemotePartition] = []

    def close(self) -> None:
        """Lets go of the futures, so that Dask frees the partitions."""
        self._partitions = []

    def run_pass(self, request: Pass) -> Nodes:
        """Runs a pass on every partition, and returns all their nodes of the merge tree."""
        if self._client.status == "closed":
            raise RunError("The Dask scheduler was lost. Run the same command again once it is back.")
        try:
            results = self._run_on_partitions(request)
        except KflockError:
            raise
        except distributed.KilledWorker as error:
            message = "Workers keep dying on the same rows; give them more memory or lower compute.memory."
            raise RunError(message) from error
        except Exception as error:
            if self._client.status == "running" and not isinstance(error, CancelledError | OSError):
                raise
            raise RunError(f"The Dask scheduler was lost: {error}") from error
        nodes: Nodes = {}
        for result in results:
            if isinstance(result, KflockError):
                raise result
            nodes |= result
        return nodes

    def _run_on_partitions(self, request: Pass) -> list[Nodes | KflockError]:
        partitions = self._current_partitions()
        sent: Any = cloudpickle.dumps(request)
        if len(partitions) > len(self._workers):  # as a future, it travels only once to each worker
            sent = self._client.submit(bytes, sent, pure=False)
        tasks = [self._submit(each.worker, _run_pass, each.future, sent) for each in partitions]
        return list(self._client.gather(tasks))

    def _submit(self, worker: str | None, function: Callable[..., Any], *args: Any) -> Any:
        placement = {"workers": [worker], "allow_other_workers": True} if worker else {}
        return self._client.submit(function, *args, pure=False, **placement)

    def _current_partitions(self) -> list[_RemotePartition]:
        """Returns the partitions. Those that kflock places are all made anew, caches empty, if the workers changed."""
        if self._partitions and (self._is_users_array or self._client.nthreads().keys() == self._workers):
            return self._partitions
        present = set(self._client.nthreads())  # one that does not answer gets no rows, and is not asked at every pass
        workers = usable_workers(self._client, self._must_see)
        plans = {address: self._planner(worker.threads, worker.memory_limit) for address, worker in workers.items()}
        self._workers = present | set(workers)
        self._partitions = self._partition_by_piece(plans) if self._is_users_array else self._partition_by_worker(plans)
        return self._partitions

    def _partition_by_worker(self, plans: dict[str, Plan]) -> list[_RemotePartition]:
        """Gives each worker one range of the blocks, in proportion to its threads."""
        all_threads = sum(plan.threads for plan in plans.values())
        threads_so_far = 0
        first = 0
        partitions = []
        for worker, plan in plans.items():
            threads_so_far += plan.threads
            end = self._spec.block_count * threads_so_far // all_threads
            if end > first:
                # Pickled here, or Dask would take a lazy input for work of its own.
                pickled = cloudpickle.dumps(Partition(self._spec, plan, self._source, range(first, end)))
                partitions.append(_RemotePartition(self._submit(worker, _open_partition, pickled), worker))
            first = end
        return partitions

    def _partition_by_piece(self, plans: dict[str, Plan]) -> list[_RemotePartition]:
        """Has Dask cut the array into pieces of whole blocks, about one for each thread, and make each a partition."""
        spec = self._spec
        blocks_per_thread = math.ceil(spec.block_count / sum(plan.threads for plan in plans.values()))
        most_blocks = int(_PIECE_BYTES // (spec.block_rows * self._source.row_bytes))
        piece_blocks = max(min(blocks_per_thread, most_blocks), 1)
        piece_count = math.ceil(spec.block_count / piece_blocks)
        pieces = paired_pieces(self._source, piece_blocks * spec.block_rows, range(piece_count))

        tightest_plan = min(plans.values(), key=lambda plan: plan.cache)  # since any worker may get any piece
        plan = replace(tightest_plan, threads=1)
        without_rows = cloudpickle.dumps(replace(self._source, values=None, weights=None))
        make = dask.delayed(_partition_of_piece, pure=False)
        tasks = [make(spec, plan, number * piece_blocks, without_rows, *piece) for number, piece in enumerate(pieces)]
        return [_RemotePartition(future, None) for future in self._client.compute(tasks)]


# The tasks that run on the workers.


def _open_partition(pickled: bytes) -> Partition:
    partition: Partition = pickle.loads(pickled)
    return partition


def _partition_of_piece(
    spec: DatasetSpec, plan: Plan, first_block: int, without_rows: bytes, values: Any, weights: Any
) -> Partition:
    source = replace(pickle.loads(without_rows), values=values, weights=weights)
    block_count = math.ceil(source.shape[0] / spec.block_rows)
    return Partition(spec, plan, source, range(first_block, first_block + block_count), first_block)


def _run_pass(partition: Partition, pickled_request: bytes) -> Nodes | KflockError:
    try:
        return partition.run_pass(pickle.loads(pickled_request))
    except KflockError as error:
        return error  # the driver raises it, so that the worker logs no traceback
