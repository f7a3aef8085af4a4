"""Where algorithms keep what lets them go on after an interruption."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]  # of arrays and numbers


class Journal:
    """Keeps nothing. Checkpoints override it."""

    def recall(self, name: str) -> State | None:
        return None

    def record(self, name: str, state: Callable[[], State]) -> None:
        """Offer a state from which the work would end with the same bits. It is kept if that is due."""

    def part(self, name: object) -> Journal:
        """A journal whose names are apart from this one's."""
        return self


FORGETFUL = Journal()
