"""One run at a time for each output, on any storage that lists a file as soon as it is written.

A run writes a lock of its own, and then looks for others. Of two that do so at once, at least one sees the other and
steps back. So nothing depends on creating a file exclusively, which many stores only pretend to do.
"""

import json
import os
import random
import socket
import threading
import time
import uuid
from contextlib import suppress
from pathlib import Path

import psutil

from kflock.errors import RunError
from kflock.storage import Place

_PREFIX = "lock-"
_BEAT_SECONDS = 10  # between renewals
_LEASE_SECONDS = 60  # after which a lock from another machine counts as dead
_LONGEST_PAUSE = 0.2  # seconds; two runs that both stepped back must not return together
_held_here: set[str] = set()  # an outage may keep this process from removing a lock that it has let go


def _identity(pid: int) -> list[object]:
    """The start time tells a process from a later one with the same number."""
    process = psutil.Process(pid)
    return [pid, round(process.create_time() - psutil.boot_time()), process.status() == psutil.STATUS_ZOMBIE]


def _machine() -> str:
    """Equal for processes that can see each other. Hosts may share a name, and containers a running kernel."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        return f"{socket.gethostname()} {boot} {Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:  # it is not Linux
        return f"{socket.gethostname()} {uuid.getnode()}"


def _holder(place: Place) -> str | None:
    """Who holds this lock, if they still live."""
    try:
        owner = json.loads(place.read())
    except FileNotFoundError, ValueError:  # if it is still being written, its owner has yet to look for others
        return None
    alive = time.time() - owner["beat"] < _LEASE_SECONDS
    if owner["machine"] == _machine():
        try:
            alive = _identity(owner["process"][0]) == owner["process"]
        except psutil.Error:
            alive = False
        if owner["process"][0] == os.getpid():
            alive = place.name in _held_here
    return f"process {owner['process'][0]} on {owner['machine'].split()[0]}" if alive else None


class Lock:
    """Guards a place, by a file in a folder. Making one takes it, or raises a RunError."""

    def __init__(self, folder: Place, guarded: Place) -> None:
        self.file = folder / f"{_PREFIX}{os.urandom(8).hex()}"
        self._folder = folder
        self._released = threading.Event()
        self._heart = threading.Thread(target=self._beat, name="kflock-lock", daemon=True)
        while not self._try_to_take(guarded):
            time.sleep(random.SystemRandom().uniform(0, _LONGEST_PAUSE))
        self._heart.start()

    def _others(self) -> list[Place]:
        names = self._folder.names()
        return [self._folder / name for name in names if name.startswith(_PREFIX) and name != self.file.name]

    def _rival(self) -> str | None:
        return next(filter(None, map(_holder, self._others())), None)

    def _try_to_take(self, guarded: Place) -> bool:
        if rival := self._rival():
            raise RunError(f"Another run ({rival}) is writing {guarded}. Wait for it, or choose another output.")
        taken = False
        _held_here.add(self.file.name)
        try:
            self.file.write_unsynced(self._owner())
            others = self._others()
            if not any(map(_holder, others)):
                for dead in others:
                    dead.remove()
                taken = self.file.exists()  # another run may have found it half written
        finally:
            if not taken:
                self._let_go()
        return taken

    def _let_go(self) -> None:
        _held_here.discard(self.file.name)
        self.file.remove()

    def _owner(self) -> bytes:
        return json.dumps({"machine": _machine(), "process": _identity(os.getpid()), "beat": time.time()}).encode()

    def _beat(self) -> None:
        while not self._released.wait(_BEAT_SECONDS):
            with suppress(Exception):  # an outage shows in the run's own reads and writes
                if self.file.exists():
                    self.file.write(self._owner())

    def held(self) -> bool:
        """Says whether no other run has taken over, as one may when this one cannot renew its lock."""
        return self.file.exists() and not self._rival()

    def release(self) -> None:
        """Stops renewing the lock, and removes it."""
        self._released.set()
        self._heart.join()
        self._let_go()
