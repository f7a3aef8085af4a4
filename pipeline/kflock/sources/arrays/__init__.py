"""Arrays: matrices, whose rows are the rows, and cubes, in which each cell of a grid is a row."""
