"""The Zarr result on its storage: its format, and how a run stages, locks, checkpoints and publishes it."""
