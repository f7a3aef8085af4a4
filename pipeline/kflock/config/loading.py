"""From a YAML file and overrides to validated settings."""

import copy
import itertools
import math
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from kflock.config import secrets
from kflock.config.dates import PATH_KEYS
from kflock.config.limits import DEEPEST, MOST_BYTES, MOST_RUNS
from kflock.config.settings import PREVIOUS, SEEDINGS, Config, seeding_name, validate
from kflock.errors import InputError

_TEXT_KEYS = (*PATH_KEYS, ("schedule", "cron"))  # whose { and * are not meant as YAML


def _parse(text: str | bytes, what: str, key: str = "") -> Any:
    from kflock.config.parsing import parse  # most commands need no YAML

    return parse(text, what, key)


def parse_overrides(assignments: Iterable[str]) -> dict[str, Any]:
    """Parses `section.key=value` texts, whose values are YAML."""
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
        if len(sections) > DEEPEST:
            raise InputError(f"The setting {key[:40]}... is nested more than {DEEPEST} deep. Check its dots.")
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
    return str(folder / os.path.expanduser(path))  # noqa: PTH111 - pathlib's fails for a user who has no home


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
            text = file.read(MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}. Give the path of a YAML file.") from None
    values = _parse(text, str(path)) if len(text) <= MOST_BYTES else None
    if not isinstance(values, dict):
        raise InputError(f"{path} is not a config: that is under 1 MB of YAML with input, model and output sections.")
    _anchor_paths(values, path.absolute().parent)
    return {name: section for name, section in values.items() if section is not None}


def expand_range(values: Any) -> Any:
    """Turns `2..5` and `2,4,8` into lists of numbers."""
    if isinstance(values, str) and (ends := re.fullmatch(r"(\d{1,18}) *(?:\.\.|-) *(\d{1,18})", values)):
        if not 0 <= int(ends[2]) - int(ends[1]) < MOST_RUNS:
            raise InputError(f"The range {values} must rise, and hold at most {MOST_RUNS:,} values.")
        return list(range(int(ends[1]), int(ends[2]) + 1))
    if isinstance(values, str) and re.fullmatch(r"\d{1,18}(, *[1-9]\d{0,17})+", values):
        return [int(value) for value in values.split(",")]
    return values


def load_config(file: str | Path | None = None, overrides: Mapping[str, Any] | None = None) -> Config:
    """Reads a config and applies overrides, by dotted key. Their relative paths start at the working folder."""
    values = _read_file(Path(file)) if file else {}
    overrides = overrides or {}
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
    secrets.remember(values)
    config = validate(Config, values)
    sweep_runs(config)
    return config


def partial_config(overrides: Mapping[str, Any]) -> Config:
    """Returns a config of the overrides alone, for settings such as credentials that matter where there is no job."""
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
