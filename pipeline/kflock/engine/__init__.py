"""Map-reduce over blocks of rows, on threads or a Dask cluster, within a memory budget."""

from kflock.engine.blocks import Block, Input
from kflock.engine.dataset import Dataset
from kflock.engine.passes import Pass, RunId, Steps, counted, new_run_id, together
from kflock.engine.plan import Needs

__all__ = ["Block", "Dataset", "Input", "Needs", "Pass", "RunId", "Steps", "counted", "new_run_id", "together"]
