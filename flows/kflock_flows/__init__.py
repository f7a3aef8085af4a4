"""Ways to launch kflock: the command line, a Prefect flow, and a schedule."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from kflock_flows.flow import cluster

__all__ = ["cluster"]


def __getattr__(name: str) -> Any:
    """Import Prefect only for those who use it."""
    if name not in __all__:
        raise AttributeError(f"module 'kflock_flows' has no attribute {name!r}")
    from kflock_flows import flow

    return getattr(flow, name)
