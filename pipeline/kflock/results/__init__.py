"""The Zarr result: how it is staged, published, read and shown."""
