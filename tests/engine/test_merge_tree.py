"""Blocks' results merge in one order, however they arrive and wherever they were merged in part."""

from hypothesis import given
from hypothesis import strategies as st

from kflock.engine.merge_tree import MergeTree, merge_nodes


def bracket(left, right):
    return f"({left} {right})"


@given(st.permutations(range(11)), st.integers(0, 11))
def test_blocks_merge_in_one_order(order, first_of_second_partition):
    trees = MergeTree(bracket, 11), MergeTree(bracket, 11)
    for block in order:
        trees[block >= first_of_second_partition].add(0, block, block)
    assert merge_nodes(trees[1].nodes | trees[0].nodes, bracket, 11) == "((((0 1) (2 3)) ((4 5) (6 7))) ((8 9) 10))"
