"""Turns Ctrl-C and SIGTERM into an exception, so that a run tidies up before it stops."""

import os
import signal
import threading

_REPEAT_SECONDS = 0.1  # time enough to leave whatever swallowed the exception
_SIGNAL_STATUS = 128  # shells add the signal's number to it


class Interrupted(BaseException):
    """A signal to stop. Unlike KeyboardInterrupt, it passes through Typer.

    It is raised wherever the program happens to be, and some libraries swallow any exception there. If it is dropped
    before it is acknowledged, the signal is sent again, or `kflock serve` would go on for ever.
    """

    def __init__(self, number: int) -> None:
        super().__init__(number)
        self._number = number
        self._is_acknowledged = False

    def acknowledge(self) -> int:
        """Marks the signal as handled, and returns the exit status."""
        self._is_acknowledged = True
        return _SIGNAL_STATUS + self._number

    def __del__(self) -> None:
        if not self._is_acknowledged and threading.main_thread().is_alive():
            again = threading.Timer(_REPEAT_SECONDS, os.kill, (os.getpid(), self._number))
            again.daemon = True
            again.start()


def _interrupt(number: int, frame: object) -> None:
    raise Interrupted(number)


def stop_on_signals() -> None:
    """Makes Ctrl-C and SIGTERM raise `Interrupted`."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, _interrupt)
