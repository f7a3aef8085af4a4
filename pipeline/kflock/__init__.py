"""k-means for data of any size."""

from typing import TYPE_CHECKING, Any

from kflock.version import __version__

if TYPE_CHECKING:
    from kflock.estimator import KMeans, load

__all__ = ["KMeans", "__version__", "load"]


def __getattr__(name: str) -> Any:
    """Import the estimator, and with it scikit-learn, only for those who use it."""
    if name not in __all__:
        raise AttributeError(f"module 'kflock' has no attribute {name!r}")
    from kflock import estimator

    return getattr(estimator, name)
