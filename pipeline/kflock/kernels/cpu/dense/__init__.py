"""Dense rows. A search screens the centres in low precision, and verifies in float64 what the screen leaves open.

The rows go through a *tile* at a time: as many as fill the vector registers, one in each *lane*. Read in this order:

1. `quantise` rounds rows and centres to float32, int16 or int8, and `screen` chooses among those.
2. `score_bounds` turns the score of a quantised row and centre into bounds on their true distance.
3. `verify` scores one tile, and measures in float64 the centres that the bounds do not rule out.
4. `carried_bounds` keeps bounds from one Lloyd step to the next, so that most centres need no score at all.
5. `scan` walks over a block's tiles, and `rows` offers all of that as `Rows`.

A *packing* is one of those three precisions, given as the number of values in a 32-bit *word*: 1, 2 or 4. A *run* of
words is as many as can be summed without overflow. The *unit* is the power of two by which rows are scaled. A *slot* is
a position in the list of centres that a tile is scored against, and an *octet* is eight features of a row.

`exact` has the float64 costs and sums, which never depend on a screen. docs/exactness.md has the proofs.
"""
