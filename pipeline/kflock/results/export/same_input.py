"""Finds a result's input again, for work that must line up with its rows."""

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.results.store.stored import StoredResult
from kflock.sources.files import Files, locate


def locate_again(result: StoredResult, settings: InputSettings) -> Files | None:
    """Returns the input's files, and refuses them unless they are still those that the result was made from."""
    if "://***" in settings.path or settings.path.endswith("?***"):
        raise InputError(
            f"The result holds its input's address without credentials, as {settings.path}. "
            "Give the whole address with --set input.path=URL."
        )
    files = locate(settings)
    if files and files.stamp != result.attributes["input"]["stamp"]:
        raise InputError(
            f"The input {files.root} has changed since the run, so the labels may not fit it. Use kflock predict."
        )
    return files
