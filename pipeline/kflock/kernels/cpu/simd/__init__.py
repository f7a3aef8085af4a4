"""Vector instructions for Numba: what the processor has, vectors as values, and the multiplication of a tile."""
