"""The job that labels new rows by a stored result."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager
from typing import Any

from kflock.algorithms.labelling import labelling_needs
from kflock.config import Config
from kflock.config.loading import load_config, partial_config
from kflock.engine.spill import TemporaryFolder
from kflock.errors import InputError
from kflock.jobs.attempts import run_job
from kflock.jobs.drift import drift
from kflock.jobs.earlier import options_for, stamp_of_start
from kflock.jobs.job import Job, Stages
from kflock.jobs.running import start
from kflock.progress import SILENT, Reporter
from kflock.results.export.same_input import locate_again
from kflock.results.store.stored import StoredResult, open_result
from kflock.sources.files import locate
from kflock.stages.persist import persist
from kflock.stages.predict import predict
from kflock.storage import Place

# The input settings that new rows take from the fitted ones, unless the user gives others.
_CARRIED = ("array", "feature_dims", "columns", "exclude", "id_column", "weight_column", "missing", "scale")


def run_prediction(url: str, overrides: Mapping[str, Any], reporter: Reporter) -> StoredResult:
    """Labels the input that `overrides` name by the result at `url`, into the output that they name."""
    stored, config = _open_model(url, overrides)
    return run_job(Job(config, reporter), functools.partial(predict_job, stored))


@contextmanager
def labelled_again(url: str, result: StoredResult, overrides: Mapping[str, Any]) -> Iterator[StoredResult]:
    """Gives one of a sweep's runs, which keep no rows, with its input labelled into a temporary folder."""
    fitted_on = {
        f"input.{key}": value
        for key, value in result.attributes["config"]["input"].items()
        if value is not None and key != "scale"
    }
    with closing(TemporaryFolder()) as folder:
        stored, config = _open_model(url, fitted_on | dict(overrides) | {"output.path": str(folder.path / "rows.zarr")})
        locate_again(result, config.input)
        yield run_job(Job(config, SILENT), functools.partial(predict_job, stored))


def predict_job(stored: StoredResult, job: Job) -> Stages:
    """Loads the rows as the stored model's were, and persists their labels."""
    config = job.config
    k = config.model.k
    yield "load"
    job.reporter.stage("load")
    files = locate(config.input)
    model = stored.model()
    with start(job, [files], stamp_of_start(config, model)) as running:
        loaded = running.load(config, files, model)
        data = running.open(loaded, config.model, labelling_needs(k))

        yield "persist"
        job.reporter.stage("persist")
        labelling = functools.partial(predict, data, model.clusters.centers, k, loaded.preparation, job.reporter)
        writer = running.claim.writer()
        persisted = persist(running.claim, writer, config, loaded, data, labelling, gives_advice=False)
        return running.publish(writer, persisted.attributes | {"drift": drift(model, persisted.model, stored.place)})


def _open_model(url: str, overrides: Mapping[str, Any]) -> tuple[StoredResult, Config]:
    """Opens the fit at `url`, and returns it with the config of a prediction by it."""
    given = partial_config(overrides)
    options = options_for(url, given)
    stored = open_result(url, options).fit()
    if Place.of(given.output.path, given.output.storage_options).holds(Place.of(url, options)):
        raise InputError("The output would replace the model. Choose another output path.")
    if fixed := [key for key in overrides if key.startswith(("model", "sweep", "input.scale"))]:
        raise InputError(f"{fixed[0]} belongs to the stored model, so predict cannot change it. Fit again instead.")

    # A result records its config, and these are the settings by which a user would ask for the same labels.
    fitted = stored.settings().model
    init = url if "://" in url else Place.of(url).path  # a folder may be named as a seeding is
    model = {"k": fitted.k, "metric": fitted.metric, "init": init, "max_iter": 0}
    return stored, load_config(None, {"input": _carried_input(stored), "model": model} | dict(overrides))


def _carried_input(stored: StoredResult) -> dict[str, Any]:
    settings = stored.settings().input
    reading = stored.reading()
    carried = {key: getattr(settings, key) for key in _CARRIED}
    carried["text_column"] = reading.text_column
    for key in ("id_column", "weight_column"):  # by name, since new rows may have their columns in another order
        if carried[key] is not None and (name := getattr(reading, key)):
            carried[key] = name
    if stored.attributes["format_version"] == 1:  # it took every number as it stood
        carried["missing_values"] = []
    return carried
