"""From a YAML file and overrides to validated settings."""

import copy
import itertools
import math
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kflock.config import secrets
from kflock.config.dates import PATH_KEYS
from kflock.config.settings import PREVIOUS, SEEDINGS, Config, seeding_name, validate
from kflock.errors import InputError

MOST_RUNS = 1000
_MOST_BYTES = 1 << 20
_NAMING_KEYS = ("columns", "exclude", "id_column", "weight_column", "text_column", "sheet", "array")
_TEXT_KEYS = (*PATH_KEYS, ("schedule", "cron"))  # whose { and * are not meant as YAML


def _keep_names_as_written(node: Any) -> None:
    """YAML would read a column named no, 1.50 or 007 as false, 1.5 or 7."""
    if isinstance(node.value, list):
        for inner in node.value:
            if not isinstance(inner, tuple):  # a mapping's pair, which validation refuses
                _keep_names_as_written(inner)
    elif node.tag.endswith(("bool", "float", "int")) and not re.fullmatch(r"0|-?[1-9][0-9]*", node.value):
        node.tag = "tag:yaml.org,2002:str"


def _parse(text: str | bytes, what: str, key: str = "") -> Any:
    """Parses YAML: a whole file, or the value of the setting `key`."""
    import yaml

    class Loader(yaml.SafeLoader):
        def construct_mapping(self, node: Any, deep: bool = False) -> Any:
            keys = [key.value for key, _ in node.value if isinstance(key.value, str)]
            if repeated := [key for place, key in enumerate(keys) if key in keys[:place]]:
                raise InputError(f"{what} sets {repeated[0]} twice. Keep one.")
            for name, value in node.value:
                if str(name.value).removeprefix("input.") in _NAMING_KEYS:
                    _keep_names_as_written(value)
            return super().construct_mapping(node, deep)

        def construct_document(self, node: Any) -> Any:
            if key.rpartition(".")[2] in _NAMING_KEYS:
                _keep_names_as_written(node)
            return super().construct_document(node)

    # A date stays text: it may name a column.
    Loader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)
    try:
        return yaml.load(text, Loader)
    except yaml.YAMLError as error:  # its own text quotes the line, which may hold a credential
        mark = getattr(error, "problem_mark", None)
        place = f" at line {mark.line + 1}, column {mark.column + 1}" if mark else ""
        problem = getattr(error, "problem", "it is not UTF-8 text")
        raise InputError(f"{what} is not valid YAML{place}: {problem}. Quote a value that holds {{ or *.") from None


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """`section.key=value` texts, with YAML values."""
    overrides = {}
    for assignment in assignments:
        key, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"--set takes section.key=value, such as model.seed=1; it got {key.split(':')[0]!r}.")
        key = key.strip()
        literal = key == "input.delimiter" and len(value) == 1
        literal |= value not in ("", "null") and value[0] not in "'\"" and tuple(key.split(".")) in _TEXT_KEYS
        literal |= (key, value) in (("input.decimal", ","), ("input.decimal", "."))
        overrides[key] = value if literal else _parse(value, f"The value of {key}", key)
    return overrides


def _overridden(values: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = copy.deepcopy(dict(values))
    for key, value in overrides.items():
        *sections, last = key.split(".", 1 if key.startswith("sweep.") else -1)
        holder = merged
        for section in sections:
            if not isinstance(holder.get(section), dict):
                holder[section] = {}
            holder = holder[section]
        if isinstance(value, dict) and not sections and isinstance(holder.get(last), dict):
            value = holder[last] | value
        holder[last] = value
    return merged


def _anchored(path: Any, folder: Path) -> Any:
    if not isinstance(path, str) or not path or "://" in path or seeding_name(path) in (*SEEDINGS, PREVIOUS):
        return path
    return str(folder / Path(path).expanduser())


def _anchor_paths(values: dict[str, Any], folder: Path) -> None:
    sweep = values.get("sweep")
    for section, key in PATH_KEYS:
        if isinstance(values.get(section), dict) and key in values[section]:
            values[section][key] = _anchored(values[section][key], folder)
        if isinstance(sweep, dict) and isinstance(paths := sweep.get(f"{section}.{key}"), list):
            paths[:] = [_anchored(path, folder) for path in paths]


def _read_file(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            text = file.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}. Give the path of a YAML file.") from None
    values = _parse(text, str(path)) if len(text) <= _MOST_BYTES else None
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a config: that is under 1 MB of YAML with input, model and output sections.")
    _anchor_paths(values, path.absolute().parent)
    return {name: section for name, section in values.items() if section is not None}


def expand_range(values: Any) -> Any:
    """`2..5` and `2,4,8` as lists of numbers."""
    if isinstance(values, str) and (ends := re.fullmatch(r"(\d+) *(?:\.\.|-) *(\d+)", values)):
        if not 0 <= int(ends[2]) - int(ends[1]) < MOST_RUNS:
            raise InputError(f"The range {values} must rise, and hold at most {MOST_RUNS:,} values.")
        return list(range(int(ends[1]), int(ends[2]) + 1))
    if isinstance(values, str) and re.fullmatch(r"\d+(, *[1-9]\d*)+", values):
        return [int(value) for value in values.split(",")]
    return values


def load_config(file: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """`overrides` are by dotted key. Their relative paths start at the working folder."""
    values, overrides = _read_file(Path(file)) if file else {}, overrides or {}
    if isinstance(values.get("sweep"), dict):  # a setting given by hand is no longer swept
        values["sweep"] = {key: tried for key, tried in values["sweep"].items() if key not in overrides} or None
    values = _overridden({"input": {}, "model": {}, "output": {}} | values, overrides)
    _anchor_paths(values, Path.cwd())
    model = values["model"] if isinstance(values["model"], dict) else {}
    if isinstance(many := expand_range(model.get("k")), list):
        values = _overridden(values, {"sweep.model.k": many, "model.k": 1})
    if isinstance(values.get("sweep"), dict):
        sweep = values["sweep"] = {key: expand_range(tried) for key, tried in values["sweep"].items()}
        for key in {"model.k", "input.path"} & sweep.keys():
            if isinstance(sweep[key], list) and sweep[key]:
                values = _overridden(values, {key: sweep[key][0]})
    config = validate(Config, values)
    secrets.remember(config.model_dump(exclude={"sweep"}))
    sweep_runs(config)
    return config


def partial_config(overrides: Mapping[str, Any]) -> Config:
    """For the few settings, such as credentials, that matter where there is no job."""
    return load_config(None, {"input.path": ".", "model.k": 1, "output.path": "."} | dict(overrides))


def sweep_runs(config: Config) -> list[tuple[dict[str, Any], Config]]:
    """Each combination of the swept settings, and its whole config."""
    sweep = config.sweep or {}
    if other := [key for key in sweep if not key.startswith(("input.", "model."))]:
        raise InputError(f"sweep varies input and model settings, named as in model.k; it has {other[0]}.")
    if (count := math.prod(map(len, sweep.values()))) > MOST_RUNS:
        raise InputError(f"The sweep has {count:,} runs; the limit is {MOST_RUNS:,}. Try fewer values.")
    base = config.model_dump(exclude={"sweep"}, exclude_unset=True)
    combinations = [dict(zip(sweep, values, strict=True)) for values in itertools.product(*sweep.values())]
    return [(settings, validate(Config, _overridden(base, settings))) for settings in combinations if settings]
