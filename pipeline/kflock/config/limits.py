"""The limits of a config, far above any real one. docs/reference.md lists them."""

MOST_BYTES = 1 << 20  # room for a list of 100,000 columns
DEEPEST = 20  # options for a store's client, the deepest settings, take five levels
LONGEST_NUMBER = 100  # characters
LARGEST_COUNT = 2**63 - 1  # the most that NumPy holds
MOST_CLUSTERS = 1_000_000
MOST_RUNS = 1000
