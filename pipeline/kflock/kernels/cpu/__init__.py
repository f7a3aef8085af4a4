"""The kernels for a CPU, in Numba. They allocate nothing, so a Python caller passes in room for every result."""
