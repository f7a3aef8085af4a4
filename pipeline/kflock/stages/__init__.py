"""The stages of the work, as functions that take and return values. The estimator and every job share them.

    load(...) -> rows;  seed(data) -> seeds;  iterate(data, seeds) -> fit;  label(data, fit) -> clusters;  persist(...)

`predict` labels rows by centres that stay as they are, and `statistics` learns what scaling and filling need.
"""
