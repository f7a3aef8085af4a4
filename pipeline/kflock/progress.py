"""What a run tells whoever launched it."""

import sys
import time
from enum import Enum, auto
from typing import override


class Concern(Enum):
    """What a warning is about, which decides its class in Python."""

    CONVERGENCE = auto()
    DATA = auto()


class Reporter:
    """Hears of a run's progress, and says nothing. Each interface overrides what it shows."""

    def stage(self, name: str) -> None:
        """Tells that a stage has begun: load, seed, iterate, sweep or persist."""

    def step(self, number: int, limit: int, inertia: float) -> None:
        """Tells that one of at most `limit` steps of the stage is done."""

    def note(self, message: str) -> None:
        """Tells something worth knowing."""

    def warn(self, message: str, concern: Concern) -> None:
        """Tells that the result may not be what the user expects."""

    def for_restart(self, number: int) -> Reporter:
        """Returns the reporter for one of several restarts. Only the first one's steps are shown."""
        return SILENT if number else self


class LineReporter(Reporter):
    """Prints plain lines on stderr, and at most one step a second."""

    _stage = ""
    _last = 0.0  # when a step was last shown

    def say(self, line: str) -> None:
        """Prints one line."""
        print(line, file=sys.stderr, flush=True)

    @override
    def stage(self, name: str) -> None:
        self._stage = name
        self._last = 0.0

    @override
    def step(self, number: int, limit: int, inertia: float) -> None:
        if time.monotonic() - self._last >= 1:
            self._last = time.monotonic()
            self.say(f"{self._stage}: step {number} of at most {limit}, inertia {inertia:.6g}")

    @override
    def note(self, message: str) -> None:
        self.say(message)

    @override
    def warn(self, message: str, concern: Concern) -> None:
        self.say(f"Warning: {message}")


SILENT = Reporter()
