"""Keeps credentials out of whatever is shown or stored."""

import os
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import unquote

# Both a user and a password may hold @, and a password slashes. In Azure's URLs a lone name is the container.
_AZURE_CONTAINER = r"\b(?:abfss?|az|wasbs?)://[a-z0-9$-]+@"
_USER = re.compile(_AZURE_CONTAINER + r"|(?P<login>://(?:[^/\s:]*:(?!\d+/|:)(?P<password>\S*)|[^/\s]*)@)")
_URL_IN_TEXT = re.compile(r"(?<![a-z0-9+])[a-z0-9+]++://\S*[^\s.,:;)'\"]", re.IGNORECASE)
# Off the web, a ? may be a wildcard: what follows it then ends soon, leads into a folder, or ends like a file's name.
_REST_OF_PATTERN = re.compile(r"[^=]{0,5}|[^=/*?]*+[/*?].*|(?:[^&]*/)?[^=/]*\.[a-z]\w{0,7}")
_SUFFIX = re.compile(r"\.[a-z]\w{1,7}$", re.IGNORECASE)  # after which a file's name is over
_SECRET_NAME = re.compile("key|secret|token|pass|credential|auth|sas|sig|connection_string|cookie", re.IGNORECASE)
_SHORTEST = 6  # hiding a shorter text wherever it occurs would garble messages
_known: set[str] = set()


def _split_query(url: str) -> tuple[str, str]:
    """A URL up to its query, and the whole query, whatever that holds. It is empty if there is none."""
    start, _, query = url.partition("?")
    schemes = {scheme.lower() for scheme in re.findall(r"(?:^|::)(\w+)://", start)}
    if "://" not in start or schemes in ({"example"}, {"file"}):
        return url, ""
    is_whole_name = _SUFFIX.search(start) and len(query) >= _SHORTEST
    if not schemes & {"http", "https"} and not is_whole_name and _REST_OF_PATTERN.fullmatch(query):
        return url, ""
    return start, query


def _without_logins(text: str) -> str:
    return _USER.sub(lambda match: "://***@" if match["login"] else match[0], text)


def public_url(url: str) -> str:
    """The same URL or path, with no user, password or query."""
    start, query = _split_query(url)
    if query and (login := _USER.search(url)) and login.start() < len(start) < login.end():
        return f"{url[: login.start()]}://***"  # a password with a ?, or a query with an @: either could be anywhere
    return _without_logins(start) + ("?***" if query else "")


def _secrets_of_url(url: str) -> Iterator[str]:
    for login in _USER.finditer(url):
        if password := login["password"]:
            yield from (password, password.partition("@")[0])  # the last @ may instead belong to the path
    query = _split_query(url)[1]
    if len(query.split()) > 1:  # in a message, the URL would seem to end at the space
        yield query
    for pair in query.split("&"):
        name, equals, value = pair.partition("=")
        is_bare_token = not equals and not (name.isalpha() and name.islower())  # unlike ?download
        if is_bare_token or _SECRET_NAME.search(name):
            yield from (value or name, unquote(value or name))


def _secret_values(settings: Any, secret: bool = False) -> Iterator[str]:
    if isinstance(settings, Mapping):
        for name, value in settings.items():
            yield from _secret_values(value, secret or bool(_SECRET_NAME.search(str(name))))
    elif isinstance(settings, list | tuple):
        for value in settings:
            yield from _secret_values(value, secret)
    elif secret and len(str(settings)) >= _SHORTEST:
        yield str(settings)
    elif isinstance(settings, str) and "://" in settings:
        yield from (each for each in _secrets_of_url(settings) if len(each) >= _SHORTEST)


def remember(settings: Any) -> None:
    """Makes `redact` hide these settings' credentials too, since a library's error may quote them."""
    _known.update(_secret_values(settings))


def redact(text: str) -> str:
    """The same text, with no credential that is known and none in its URLs."""
    cloud = {name: value for name, value in os.environ.items() if name.startswith(("AWS_", "AZURE_", "FSSPEC_"))}
    for secret in sorted(_known.union(_secret_values(cloud)), key=len, reverse=True):
        text = text.replace(secret, "***")
    return _URL_IN_TEXT.sub(lambda match: public_url(match[0]), text)


def public(settings: Any) -> Any:
    """Returns settings without their credentials, as they may be stored."""
    if isinstance(settings, Mapping):
        return {name: public(value) for name, value in settings.items() if "storage_options" not in name}
    if isinstance(settings, list | tuple):
        return [public(value) for value in settings]
    return public_url(settings) if isinstance(settings, str) else settings
