"""Parses YAML as settings need it, within limits."""

import re
from collections import Counter
from typing import Any, override

import yaml

from kflock.config.limits import DEEPEST, LONGEST_NUMBER, MOST_BYTES
from kflock.errors import InputError

_NAMING_KEYS = ("columns", "exclude", "id_column", "weight_column", "text_column", "sheet", "array")


def _keep_names_as_written(node: Any) -> None:
    """YAML would read a column named no, 1.50 or 007 as false, 1.5 or 7."""
    if isinstance(node.value, list):
        for inner in node.value:
            if not isinstance(inner, tuple):  # a mapping's pair, which validation refuses
                _keep_names_as_written(inner)
    elif node.tag.endswith(("bool", "float", "int")) and not re.fullmatch(r"0|-?[1-9][0-9]*", node.value):
        node.tag = "tag:yaml.org,2002:str"


class _Loader(yaml.SafeLoader):
    """Reads safe YAML, refuses repeated keys and huge numbers, and keeps names as they are written."""

    def __init__(self, text: str | bytes, what: str, key: str) -> None:
        super().__init__(text)
        self._what = what
        self._key = key
        self._depth = 0
        self._deepest = 0  # within the present node, with its aliases written out
        self._size = 0  # in characters, with the aliases written out
        self._extents: dict[yaml.Node, tuple[int, int]] = {}  # each finished node's size and height

    def _grow(self, size: int, depth: int) -> None:
        self._size += size
        self._deepest = max(self._deepest, depth)
        if self._size > MOST_BYTES:
            raise InputError(f"{self._what} is over 1 MB once its aliases are written out. Use fewer.")
        if depth > DEEPEST:
            raise InputError(f"{self._what} is nested more than {DEEPEST} deep. Check its brackets and aliases.")

    def compose_node(self, parent: yaml.Node | None, index: yaml.Node | int | None) -> yaml.Node:
        """Measures each node as it is read. A few nested aliases can stand for gigabytes."""
        if self.check_event(yaml.AliasEvent):
            node = super().compose_node(parent, index)
            size, height = self._extents.get(node, (0, DEEPEST + 1))  # an unfinished node would hold itself
            self._grow(size, self._depth + height)
            return node
        size_before = self._size
        deepest_before = self._deepest
        self._depth += 1
        self._deepest = 0
        self._grow(1, self._depth)
        node = super().compose_node(parent, index)
        self._depth -= 1
        self._grow(len(node.value) if isinstance(node, yaml.ScalarNode) else 0, 0)
        self._extents[node] = self._size - size_before, self._deepest - self._depth
        self._deepest = max(self._deepest, deepest_before)
        return node

    @override
    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        if node.tag.endswith((":int", ":float")) and len(node.value) > LONGEST_NUMBER:
            raise InputError(f"{self._what} has a number of over {LONGEST_NUMBER} digits. Quote it if it is text.")
        return super().construct_object(node, deep)

    @override
    def construct_mapping(self, node: Any, deep: bool = False) -> Any:
        if isinstance(node, yaml.MappingNode):
            keys = Counter(key.value for key, _ in node.value if isinstance(key.value, str))
            if repeated := [key for key, count in keys.items() if count > 1]:
                raise InputError(f"{self._what} sets {repeated[0]} twice. Keep one.")
            for name, value in node.value:
                if isinstance(name.value, str) and name.value.removeprefix("input.") in _NAMING_KEYS:
                    _keep_names_as_written(value)
        return super().construct_mapping(node, deep)

    @override
    def construct_document(self, node: Any) -> Any:
        if self._key.rpartition(".")[2] in _NAMING_KEYS:
            _keep_names_as_written(node)
        return super().construct_document(node)


# A date stays text: it may name a column.
_Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def parse(text: str | bytes, what: str, key: str = "") -> Any:
    """Parses a whole file, or the value of the setting `key`."""
    try:
        return _Loader(text, what, key).get_single_data()
    except InputError:
        raise
    except yaml.YAMLError as error:  # its own text quotes the line, which may hold a credential
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", "it is not UTF-8 text")
        raise InputError(f"{what} is not valid YAML{place}: {problem}. Quote a value that holds {{ or *.") from None
    except ValueError, LookupError:
        raise InputError(f"{what} is not valid YAML: a value does not fit its type. Quote it.") from None
