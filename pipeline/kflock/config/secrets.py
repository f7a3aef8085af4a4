"""Keeps credentials out of whatever is shown or stored."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any

_USER = re.compile(r"(?<=://)(?:[^/\s:]*:(?!\d+/)(\S*)|[^/\s]*)@")  # both may hold @, and a password slashes
_QUERY = re.compile(r"(\b(?!example://|file://)[a-z0-9+]+://[^\s?]*\?)(?=[^\s/]*=)[^\s'\"]+")
_SECRET_NAME = re.compile("key|secret|token|pass|credential|auth|sas|connection_string|cookie", re.IGNORECASE)
_SHORTEST = 6  # hiding a shorter text wherever it occurs would garble messages
_known: set[str] = set()


def _secret_values(settings: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from _secret_values(value, secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from _secret_values(value, secret)
    elif isinstance(settings, str) and not secret:
        for password in _USER.findall(settings):  # the last @ may instead belong to the path
            yield from (each for each in (password, password.partition("@")[0]) if len(each) >= _SHORTEST)
    elif secret and len(str(settings)) >= _SHORTEST:
        yield str(settings)


def remember(settings: Any) -> None:
    """Have `redact` hide these settings' credentials too, since a library's error may quote them."""
    _known.update(_secret_values(settings))


def redact(text: str) -> str:
    cloud = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "AZURE_", "FSSPEC_"))}
    for secret in sorted(_known.union(_secret_values(cloud)), key=len, reverse=True):
        text = text.replace(secret, "***")
    return without_credentials(text)


def without_credentials(text: str) -> str:
    """The same text with no user, password or signature in its URLs."""
    return _QUERY.sub(r"\1***", _USER.sub("***@", text))


def public(settings: Any) -> Any:
    """Plain settings, as they may be stored."""
    if isinstance(settings, Mapping):
        return {name: public(value) for name, value in settings.items() if "storage_options" not in name}
    if isinstance(settings, list | tuple):
        return [public(value) for value in settings]
    return without_credentials(settings) if isinstance(settings, str) else settings
