"""Sparse rows, which are never made dense. Centres are dense."""
