"""Carries a run's labels and search state from pass to pass, in each block's run cache."""

from kflock.engine import Block, RunId
from kflock.kernels import Assignment, Centers


def assign(block: Block, run_id: RunId, centers: Centers) -> Assignment:
    """Returns the block's exact labels. The search starts from the run's last one, if that is still cached."""
    assignment = block.rows.nearest(centers, block.run_cache.pop(run_id, None), keep_state=True)
    block.run_cache[run_id] = assignment
    return assignment
