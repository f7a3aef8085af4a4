"""Frozen, validated settings. docs/reference.md describes each."""

import codecs
import difflib
import math
import numbers
from collections.abc import Mapping
from typing import Annotated, Any, Literal, get_args
from zoneinfo import ZoneInfo

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ByteSize,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from kflock.config.limits import LARGEST_COUNT, LONGEST_NUMBER, MOST_CLUSTERS
from kflock.config.secrets import redact
from kflock.errors import InputError
from kflock.metrics import MetricName

SEEDINGS = ("k-means||", "k-means++", "random")
PREVIOUS = "previous"
_LONGEST_SHOWN = 200  # characters of a wrong value


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    if isinstance(value, numbers.Integral):
        return int(value)
    if isinstance(value, str) and len(value) > LONGEST_NUMBER:
        raise ValueError(f"must have at most {LONGEST_NUMBER} digits")
    if isinstance(value, str) and "e" in value and value[0].isdigit():  # YAML's "1e6"
        value = float(value)
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("must be finite")
    return value


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


def _scale_name(value: Any) -> Any:
    return _lower(value or "none")


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | int | float) else value


def seeding_name(value: str) -> str:
    """Returns the usual spelling of a seeding's name, or a path as it is."""
    spellings = {name.replace("-", ""): name for name in (*SEEDINGS, PREVIOUS)}
    return spellings.get(value.lower().replace("-", ""), value)


def _missing_values(codes: tuple[float | str, ...]) -> tuple[float | str, ...]:
    """YAML leaves a number such as 1e20 as text. One that is not finite stays text, since JSON has no such."""
    found: list[float | str] = []
    for code in codes:
        try:
            found.append(float(code) if math.isfinite(float(code)) else str(code))
        except ValueError:
            found.append(code)
    return tuple(found)


def _encoding(value: str) -> str:
    try:
        return codecs.lookup(value).name
    except LookupError:
        raise ValueError("must name an encoding, such as utf-8, cp1252 or gbk") from None


def _delimiter(value: str) -> str:
    value = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}.get(value.lower(), value)
    if len(value) != 1 or not value.isascii() or value in '"\r\n':
        raise ValueError('must be one character, "tab" or "space"')
    return value


def _timezone(value: str) -> str:
    try:
        return ZoneInfo(value).key
    except KeyError, ValueError, OSError:
        raise ValueError("must name a time zone, such as UTC or Europe/Berlin") from None


def _scheduler(value: str) -> str:
    if value.lower() in ("threads", "processes"):
        return value.lower()
    if ":" not in value:
        raise ValueError("must be threads, processes or a Dask scheduler's address such as tcp://host:8786")
    return value


_NUMBER = BeforeValidator(_number)
_LOWER = BeforeValidator(_lower)
_LISTED = BeforeValidator(_listed)
Count = Annotated[int, Field(ge=1, le=LARGEST_COUNT), _NUMBER]
Text = Annotated[str, Field(min_length=1)]
Column = int | str


class Settings(BaseModel):
    """A section of a config: frozen, and with no unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class InputSettings(Settings):
    """What to read, and how to prepare its rows."""

    path: Text
    array: Annotated[tuple[str, ...], _LISTED] | None = None
    feature_dims: Annotated[tuple[int | str, ...], _LISTED] | None = None
    sheet: int | str | None = None
    columns: Annotated[tuple[Column, ...], Field(min_length=1), _LISTED] | None = None
    exclude: Annotated[tuple[Column, ...], _LISTED] = ()
    id_column: Column | None = None
    weight_column: Column | None = None
    text_column: Column | None = None
    missing: Annotated[Literal["error", "drop", "mean"], _LOWER] = "error"
    missing_values: Annotated[tuple[float | str, ...], _LISTED, AfterValidator(_missing_values)] | None = None
    scale: Annotated[Literal["none", "standard", "log"], BeforeValidator(_scale_name)] = "none"
    encoding: Annotated[str, AfterValidator(_encoding)] | None = None
    delimiter: Annotated[str, AfterValidator(_delimiter)] | None = None
    decimal: Literal[".", ","] | None = None
    header: bool | None = None
    storage_options: dict[str, Any] = Field(default={}, repr=False)


class ModelSettings(Settings):
    """How to cluster."""

    k: Annotated[int, Field(ge=1, le=MOST_CLUSTERS), _NUMBER]
    metric: Annotated[MetricName, _LOWER] = "euclidean"  # but see Config
    algorithm: Annotated[Literal["lloyd", "minibatch"], _LOWER] = "lloyd"
    init: Annotated[Text, AfterValidator(seeding_name)] = "k-means||"
    n_init: Annotated[int, Field(ge=1, le=1000), _NUMBER] = 1
    refine: bool = True
    max_iter: Annotated[int, Field(ge=0, le=LARGEST_COUNT), _NUMBER] = 300
    tol: Annotated[float, Field(ge=0, allow_inf_nan=False), _NUMBER] = 1e-4
    batch_size: Count | None = None
    sample: Count | None = None
    medoids: bool = False
    seed: Annotated[int, Field(ge=0), _NUMBER] = 0


class ComputeSettings(Settings):
    """Where the work runs, and with how much."""

    scheduler: Annotated[str, AfterValidator(_scheduler)] = "threads"
    workers: Annotated[int, Field(ge=1, le=4096), _NUMBER] | None = None
    memory: Annotated[ByteSize, Field(gt=0, le=LARGEST_COUNT), _NUMBER] | None = None
    device: Annotated[Literal["cpu"], _LOWER] = "cpu"


class OutputSettings(Settings):
    """Where the result goes."""

    path: Text
    overwrite: bool = False
    export: Text | None = None
    storage_options: dict[str, Any] = Field(default={}, repr=False)


class ScheduleSettings(Settings):
    """When `kflock serve` runs the job."""

    cron: Text
    timezone: Annotated[str, AfterValidator(_timezone)] = "UTC"


class Config(Settings):
    """All the settings of one job."""

    input: InputSettings
    model: ModelSettings
    compute: ComputeSettings = Field(default_factory=ComputeSettings)
    output: OutputSettings
    schedule: ScheduleSettings | None = None
    sweep: dict[str, Annotated[list[Any], Field(min_length=1)]] | None = None

    @model_validator(mode="before")
    @classmethod
    def _choose_metric(cls, values: Any) -> Any:
        """With no metric set, documents are compared by cosine. Each run of a sweep chooses for itself."""
        model = values.get("model")
        source = values.get("input")
        if not isinstance(model, dict) or model.get("metric") is not None:
            return values
        model = {key: value for key, value in model.items() if key != "metric"}
        if isinstance(source, dict) and source.get("text_column") is not None and not values.get("sweep"):
            model["metric"] = "cosine"
        return {**values, "model": model}


def validate[S: Settings](kind: type[S], values: Mapping[str, Any], names: Mapping[str, str] | None = None) -> S:
    """Returns settings made from plain values, or raises an InputError. `names` has the caller's own names for keys."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problems = sorted(error.errors(), key=lambda problem: problem["type"] != "extra_forbidden")
        raise InputError(_explain(kind, problems[0], names or {})) from None


def setting_keys(kind: type[Settings], prefix: str = "") -> list[str]:
    """Lists every key of some settings, with those of their sections."""
    keys = []
    for name, field in kind.model_fields.items():
        keys.append(prefix + name)
        for option in (field.annotation, *get_args(field.annotation)):
            if option in Settings.__subclasses__():
                keys += setting_keys(option, f"{name}.")
    return keys


def nearest_key(kind: type[Settings], key: str) -> str:
    """Returns the known key that is most like a wrong one, even in another section."""
    key = key[:_LONGEST_SHOWN]
    name = key.rpartition(".")[2].lower()
    name = {"n_clusters": "k", "clusters": "k", "random_state": "seed", "n_jobs": "workers"}.get(name, name)

    def likeness(known: str) -> float:
        alone = difflib.SequenceMatcher(None, name, known.rpartition(".")[2]).ratio()
        return 2 * alone + difflib.SequenceMatcher(None, key.lower(), known).ratio()

    return max(setting_keys(kind), key=likeness)


def _shown(value: Any) -> str:
    """A value for a message: short, and with no credential."""
    text = redact(repr(value))
    return text if len(text) <= _LONGEST_SHOWN else f"{text[:_LONGEST_SHOWN]}..."


def _explain(kind: type[Settings], problem: Any, names: Mapping[str, str]) -> str:
    path = [str(part) for part in problem["loc"]]
    if problem["type"] == "extra_forbidden":
        return f"Unknown setting {'.'.join(path)}. Did you mean {nearest_key(kind, '.'.join(path))}?"
    key = ".".join(path[:2]) if ".".join(path[:2]) in setting_keys(kind) else path[0]
    name = names.get(key, key)
    if problem["type"] == "missing":
        option = {"input.path": "INPUT", "model.k": "-k", "output.path": "-o"}.get(key, "--set")
        return f"{name} is not set, and has no default. Put it in the config, or give it as {option}."
    rule = problem["msg"].removeprefix("Value error, ").replace("Input should", "must")
    if problem["type"] in ("model_type", "dict_type"):  # never shown, since it may be a credential
        return f"{name} must hold settings, as `key: value` lines."
    return f"{name} {rule if rule.startswith('must') else f'is not valid: {rule}'}; it is {_shown(problem['input'])}."
