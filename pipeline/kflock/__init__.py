"""k-means for data of any size."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kflock.estimator import KMeans, load

__version__ = "0.1.0"
__all__ = ["KMeans", "load"]


def __getattr__(name: str) -> Any:
    """Import the estimator, and with it scikit-learn, only for those who use it."""
    if name not in __all__:
        raise AttributeError(f"module 'kflock' has no attribute {name!r}")
    from kflock import estimator

    return getattr(estimator, name)
