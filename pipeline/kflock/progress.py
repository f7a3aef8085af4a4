"""What a run tells whoever launched it."""

import sys
import time
from enum import Enum, auto


class Concern(Enum):
    CONVERGENCE = auto()
    DATA = auto()


class Reporter:
    """Says nothing. Each interface overrides what it shows."""

    def stage(self, name: str) -> None:
        """Load, seed, iterate or persist has begun."""

    def step(self, number: int, limit: int, inertia: float) -> None:
        """One of at most `limit` steps of the stage is done."""

    def note(self, message: str) -> None:
        """Something worth knowing."""

    def warn(self, message: str, concern: Concern) -> None:
        """The result may not be what the user expects."""


class Lines(Reporter):
    """Plain lines on stderr, at most one a second for steps."""

    _stage, _last = "", 0.0

    def say(self, line: str) -> None:
        print(line, file=sys.stderr, flush=True)

    def stage(self, name: str) -> None:
        self._stage, self._last = name, 0.0

    def step(self, number: int, limit: int, inertia: float) -> None:
        if time.monotonic() - self._last >= 1:
            self._last = time.monotonic()
            self.say(f"{self._stage}: step {number} of at most {limit}, inertia {inertia:.6g}")

    def note(self, message: str) -> None:
        self.say(message)

    def warn(self, message: str, concern: Concern) -> None:
        self.say(f"Warning: {message}")


SILENT = Reporter()
