"""The fixed tree in which the results of a pass's blocks merge. It keeps sums in one order, wherever they are made."""

import threading
from collections.abc import Callable
from typing import Any

# Merged results by height and position. Block i's own result is (0, i), and (h, p) covers 2^h blocks from p * 2^h on.
type Nodes = dict[tuple[int, int], Any]


class MergeTree:
    """A binary tree over the blocks, which merges two siblings as soon as both are there.

    So the root is the same in whatever order results come. A tree that gets only some blocks is left with a few nodes,
    which another tree can take up.
    """

    def __init__(self, merge: Callable[[Any, Any], Any], block_count: int) -> None:
        self.nodes: Nodes = {}  # those that wait for their sibling, or else the root
        self._merge = merge
        self._block_count = block_count
        self._lock = threading.Lock()

    def add(self, height: int, position: int, value: Any) -> None:
        """Adds a node, and merges it upward as far as its siblings are there."""
        while 2**height < self._block_count:
            is_right = position % 2 == 1
            sibling = position - 1 if is_right else position + 1
            if sibling * 2**height < self._block_count:  # the last node of a level may have none
                with self._lock:
                    if (height, sibling) not in self.nodes:
                        self.nodes[height, position] = value
                        return
                    other = self.nodes.pop((height, sibling))
                value = self._merge(other, value) if is_right else self._merge(value, other)
            height += 1
            position //= 2
        self.nodes[height, position] = value


def merge_nodes(nodes: Nodes, merge: Callable[[Any, Any], Any], block_count: int) -> Any:
    """Returns the root of the tree, given nodes that together cover every block once."""
    if len(nodes) > 1:
        tree = MergeTree(merge, block_count)
        for (height, position), value in nodes.items():
            tree.add(height, position, value)
        nodes = tree.nodes
    (root,) = nodes.values()
    return root
