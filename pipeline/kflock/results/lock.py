"""One run at a time for each output, on any storage that can create a file exclusively.

Locks are numbered. A run takes the number after the highest if that one's owner is gone, so two runs that find the
same dead lock cannot both take over. Numbers come round again, so a lock also holds its owner's token.
"""

import json
import os
import socket
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil

from kflock.errors import RunError
from kflock.storage import Place

_BEAT, _LEASE = 10, 60  # seconds


def _identity(pid: int) -> list[object]:
    """The start time tells a process from a later one with the same number."""
    process = psutil.Process(pid)
    return [pid, round(process.create_time() - psutil.boot_time()), process.status() == psutil.STATUS_ZOMBIE]


def _machine() -> str:
    """Containers may share a host name but not their process numbers."""
    with suppress(OSError):
        return f"{socket.gethostname()} {Path('/proc/self/ns/pid').stat().st_ino}"
    return socket.gethostname()


def _holder(place: Place) -> str | None:
    """Who holds this lock, if they still live."""
    try:
        owner = json.loads(place.read())
    except FileNotFoundError:
        return None
    except ValueError:  # created a moment ago, or by a run that was killed at that moment
        time.sleep(0.5)
        return "another process" if place.exists() and place.read() else None
    alive = time.time() - owner["beat"] < _LEASE
    if owner["machine"] == _machine():
        try:
            alive = _identity(owner["process"][0]) == owner["process"]
        except psutil.Error:
            alive = False
    return f"process {owner['process'][0]} on {owner['machine'].split()[0]}" if alive else None


class Lock:
    def __init__(self, folder: Place, guarded: Place) -> None:
        self._folder, self._guarded, self._released = folder, guarded, threading.Event()
        self._token = os.urandom(8).hex()
        while not self._try_to_take():
            pass
        self._heart = threading.Thread(target=self._beat, name="kflock-lock", daemon=True)
        self._heart.start()

    def _numbers(self) -> set[int]:
        numbers = [name.removeprefix("lock-") for name in self._folder.names()]
        return {int(number) for number in numbers if number.isdigit()}

    def _require_dead(self, numbers: set[int]) -> None:
        if holder := next(filter(None, (_holder(self._folder / f"lock-{number}") for number in numbers)), None):
            raise RunError(f"Another run ({holder}) is writing {self._guarded}. Wait for it, or choose another output.")

    def _try_to_take(self) -> bool:
        self._require_dead(numbers := self._numbers())
        highest = max(numbers, default=0)
        self._number, self.file = highest + 1, self._folder / f"lock-{highest + 1}"
        try:
            self.file.create(self._owner())
        except FileExistsError:
            return False
        try:  # the lock that was seen may have been released, and another taken
            self._require_dead(self._numbers() - {self._number})
        except RunError:
            self.file.remove()
            raise
        return True

    def _owner(self) -> bytes:
        owner = {"machine": _machine(), "process": _identity(os.getpid()), "token": self._token}
        return json.dumps(owner | {"beat": time.time()}).encode()

    def _is_own(self) -> bool:
        with suppress(FileNotFoundError):
            return self._token.encode() in self.file.read()
        return False

    def _beat(self) -> None:
        while not self._released.wait(_BEAT):
            with suppress(Exception):  # an outage shows in the run's own reads and writes
                if self.held():
                    self.file.write(self._owner())

    def held(self) -> bool:
        return max(self._numbers(), default=0) == self._number and self._is_own()

    def release(self) -> None:
        self._released.set()
        self._heart.join()
        if self._is_own():
            self.file.remove()
