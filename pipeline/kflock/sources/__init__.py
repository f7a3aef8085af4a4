"""Inputs as rows that can be read a block at a time. `opening.open_source` is the way in."""
