"""Where algorithms keep what lets them go on after an interruption."""

from collections.abc import Callable
from typing import Any

type State = dict[str, Any]  # of arrays and numbers


class Checkpointer:
    """Saves and loads an algorithm's state by name. This base class keeps nothing."""

    def load(self, name: str) -> State | None:
        """Returns the state that an interrupted run saved under this name, if there is one."""
        return None

    def save(self, name: str, state: Callable[[], State]) -> None:
        """Offers a state from which the work would end with the same bits. It is made and kept only if that is due."""

    def part(self, name: object) -> Checkpointer:
        """Returns a checkpointer whose names are apart from this one's."""
        return self


NO_CHECKPOINTS = Checkpointer()
