"""One file of an input."""

from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

from kflock.storage import Place


@dataclass(frozen=True)
class DataFile:
    """Where a file lies, and where it came from."""

    place: Place
    name: str  # its path from the input's root, which also holds any partition keys
    size: int | None
    archive: Place | None = None  # that it was unpacked or downloaded from
    in_delta_table: bool = False
    live_rows: Any = None  # there, an Arrow array that is false for each deleted row

    def __str__(self) -> str:
        return f"{self.place.name} in {self.archive}" if self.archive else str(self.place)

    @property
    def partition_keys(self) -> dict[str, str]:
        """The values that folders such as year=2027 give to all its rows."""
        pairs = (folder.partition("=") for folder in self.name.split("/")[:-1])
        return {unquote(key): unquote(value) for key, equals, value in pairs if equals}
