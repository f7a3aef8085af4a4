"""Turns what storage and format libraries raise into errors that say whose fault it is."""

from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus

from kflock.config.secrets import redact
from kflock.errors import AccessError, InputError, KflockError, RunError

_CLOUD_CLIENTS = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "azure", "fsspec")  # they raise types of their own
_ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
_MAY_PASS = (HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS)  # as may any 5xx


def is_outage(error: BaseException) -> bool:
    """Whether the storage failed, rather than what it holds."""
    return (
        type(error).__module__.startswith(_CLOUD_CLIENTS)
        or (isinstance(error, OSError) and error.errno is not None)
        or isinstance(error, MemoryError | ConnectionError | TimeoutError | PermissionError)
    )


def true_error(error: Exception) -> Exception:
    """What really went wrong. Over HTTP, fsspec reports any failure as a missing file."""
    cause = error.__cause__
    if isinstance(error, FileNotFoundError) and isinstance(cause, Exception) and is_outage(cause):
        return error if getattr(cause, "status", None) in _ABSENT else cause
    return error


def is_refusal(error: Exception) -> bool:
    """Whether the storage works, but will not or cannot give this file."""
    status = getattr(error, "status", None)
    if isinstance(status, int):
        return status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _MAY_PASS
    return isinstance(error, FileNotFoundError | PermissionError | IsADirectoryError)


@contextmanager
def reading_from(what: object) -> Iterator[None]:
    """Blames a failure on the access to a file, on the storage, or else on what the file holds."""
    try:
        yield
    except KflockError:
        raise
    except Exception as raised:
        error = true_error(raised)
        if is_refusal(error):
            raise AccessError(redact(f"Could not read {what}: {error}")) from None
        if is_outage(error):
            raise RunError(redact(f"Could not read {what}: {error}. Run the same command again later.")) from None
        raise InputError(redact(f"Could not read {what}; it may be damaged: {error}")) from None


@contextmanager
def writing_to(what: object) -> Iterator[None]:
    """Blames a failure on the storage, where it comes from there."""
    try:
        yield
    except KflockError:
        raise
    except Exception as error:
        if not (is_outage(error) or isinstance(error, OSError)):
            raise
        message = f"Could not write {what}: {error}. Nothing stored before is lost; mend that and run this again."
        raise RunError(redact(message)) from None
