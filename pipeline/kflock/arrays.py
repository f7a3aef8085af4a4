"""Names for the kinds of array that pass between the parts."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Labels = NDArray[np.int32]
type Indices = NDArray[np.intp]
type Matrix = Any  # rows as they came: a NumPy array or a SciPy CSR matrix


def is_sparse(values: object) -> bool:
    """Says whether values are a SciPy sparse matrix."""
    return hasattr(values, "tocsr")  # SciPy is slow to import, and dense data never needs it


def stack(parts: list[Matrix]) -> Matrix:
    """Joins dense or sparse rows, one part below another."""
    if len(parts) == 1:
        return parts[0]
    if is_sparse(parts[0]):
        import scipy.sparse

        return scipy.sparse.vstack(parts, format="csr")
    return np.concatenate(parts)


def unmasked(values: Any) -> NDArray[Any]:
    """Returns a NumPy array, with NaN for each cell that a masked array hides."""
    if hasattr(values, "mask") and isinstance(values, np.ndarray) and np.ma.is_masked(values):
        return np.asarray(np.ma.filled(values.astype(np.result_type(values.dtype, np.float32)), np.nan))
    return np.asarray(values)


def size_of(values: Matrix) -> int:
    """Returns the bytes that a matrix holds."""
    parts = (values.data, values.indices, values.indptr) if is_sparse(values) else (values,)
    return sum(int(part.nbytes) for part in parts)
