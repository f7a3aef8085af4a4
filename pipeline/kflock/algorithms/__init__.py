"""Seeding, refinement, Lloyd and mini-batch, as passes over blocks. They know nothing of Dask or files.

Each is a generator of passes (see `engine/passes.py`), and declares its `Needs` for the memory plan. Costs and inertia
here are squared distances, whatever the metric.
"""
