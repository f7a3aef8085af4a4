"""A run's labels and bounds, carried from pass to pass in each block's notes."""

from kflock.engine import Block
from kflock.kernels import Assignment, Centers


def assignment(block: Block, track: bytes, centers: Centers) -> Assignment:
    """The block's exact labels, found from what the track's last pass left if that is still there."""
    block.notes[track] = found = block.rows.nearest(centers, block.notes.pop(track, None), carry=True)
    return found
