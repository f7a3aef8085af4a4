"""The job that a config asks for."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import datetime
from typing import Any

from kflock.config import Config
from kflock.config.dates import run_time
from kflock.config.loading import load_config, partial_config
from kflock.engine.spill import Scratch
from kflock.errors import InputError
from kflock.progress import Reporter
from kflock.results.same_input import locate_again
from kflock.results.stored import Result, open_result
from kflock.stages.earlier import options_for
from kflock.stages.job import Job
from kflock.stages.single import SingleJob
from kflock.stages.sweep import SweepJob
from kflock.storage import Place

_CARRIED = ("array", "feature_dims", "columns", "exclude", "id_column", "weight_column", "missing", "scale")


def make_job(config: Config, reporter: Reporter, moment: datetime | str | None = None) -> Job:
    return (SweepJob if config.sweep else SingleJob)(config, run_time(config, moment), reporter)


def prediction_config(url: str, overrides: Mapping[str, Any]) -> Config:
    """Labels the input that `overrides` name with the result at `url`."""
    given = partial_config(overrides)
    stored = open_result(url, options_for(url, given)).fit()
    if Place.of(given.output.path, given.output.storage_options).holds(Place.of(url, options_for(url, given))):
        raise InputError("The output would replace the model. Choose another output path.")
    if fixed := [key for key in overrides if key.startswith(("model", "sweep", "input.scale"))]:
        raise InputError(f"{fixed[0]} belongs to the stored model, so predict cannot change it. Fit again instead.")
    init = url if "://" in url else Place.of(url).path  # a folder may be named as a seeding is
    settings, reading = stored.settings(), stored.reading()
    model = {"k": settings.model.k, "metric": settings.model.metric, "init": init, "max_iter": 0}
    carried = {key: getattr(settings.input, key) for key in _CARRIED}
    carried["text_column"] = reading.text_column
    for key in ("id_column", "weight_column"):  # by name, since new rows may have their columns in another order
        if carried[key] is not None and (name := getattr(reading, key)):
            carried[key] = name
    if stored.attributes["format_version"] == 1:  # it took every number as it stood
        carried["missing_values"] = []
    return load_config(None, {"input": carried, "model": model} | dict(overrides))


@contextmanager
def with_rows(url: str, result: Result, overrides: Mapping[str, Any], reporter: Reporter) -> Iterator[Result]:
    """One of a sweep's runs, which keep no rows, with its input labelled again into a folder that goes afterwards."""
    scratch = Scratch()
    try:
        fitted_on = {f"input.{key}": value for key, value in result.attributes["config"]["input"].items()}
        fitted_on = {key: value for key, value in fitted_on.items() if value is not None and key != "input.scale"}
        config = prediction_config(url, fitted_on | dict(overrides) | {"output.path": str(scratch.path / "rows.zarr")})
        locate_again(result, config.input)
        with make_job(config, reporter) as job:
            yield job.run()
    finally:
        scratch.close()
