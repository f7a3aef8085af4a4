"""Seeding, refinement, Lloyd and mini-batch, as passes over blocks. They know nothing of Dask or files."""
