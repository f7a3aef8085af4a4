"""Map-reduce over row blocks, on threads or a Dask cluster, within a memory budget."""

from kflock.engine.blocks import Block, Input
from kflock.engine.dataset import Dataset
from kflock.engine.passes import Pass, Steps, counted, together

__all__ = ["Block", "Dataset", "Input", "Pass", "Steps", "counted", "together"]
