"""The example inputs, which need no file."""

from typing import Any
from urllib.parse import parse_qsl, urlsplit

import numpy as np

from kflock.errors import InputError
from kflock.sources.arrays.matrices import from_matrix
from kflock.sources.parts import Parts
from kflock.sources.source import ARRAY_SETTINGS, Request, Source

_BLOB_CELLS = 1 << 18  # made at a time


class _Blobs:
    """One stretch of the example, made when it is read."""

    def __init__(self, means: Any, key: tuple[int, int], rows: int) -> None:
        self._means = means
        self._key = key
        self.shape = (rows, means.shape[1])

    def __getitem__(self, rows: slice) -> Any:
        rng = np.random.default_rng(self._key)
        clusters = rng.integers(len(self._means), size=self.shape[0])
        return rng.standard_normal((rows.stop, self.shape[1]), np.float32)[rows] + self._means[clusters[rows]]


def read_example(url: str, request: Request) -> Source:
    """Reads example://digits or example://blobs."""
    request.refuse_settings(ARRAY_SETTINGS, "the examples")
    address = urlsplit(url)
    if address.netloc == "digits" and not address.query:
        from sklearn.datasets import load_digits

        digits = load_digits()
        return from_matrix(digits.data, request, url, list(digits.feature_names))
    sizes = {"rows": 100_000, "features": 2, "clusters": 8, "seed": 0}
    asked = dict(parse_qsl(address.query))
    try:
        rows, features, clusters, seed = (int(float(asked.pop(name, size))) for name, size in sizes.items())
    except ValueError, OverflowError:
        rows = 0
    if address.netloc != "blobs" or asked or not rows or min(rows, features, clusters, seed + 1) < 1:
        raise InputError(
            f"The examples are example://digits and example://blobs?rows=1000&features=2&clusters=8, not {url}."
        )
    if rows * features > 1e11 or features * clusters > 1e8:
        raise InputError("example://blobs makes at most 1e11 cells, and 1e8 of centres.")
    means = np.random.default_rng(seed).uniform(-10, 10, (clusters, features)).astype(np.float32)
    step = max(_BLOB_CELLS // features, 1)
    parts = [_Blobs(means, (seed + 1, start), min(step, rows - start)) for start in range(0, rows, step)]
    return from_matrix(Parts(parts, (features,), np.float32), request, url)
