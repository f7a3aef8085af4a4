"""Finds the earlier centres that `model.init` names: a stored result's, last night's, or a table's."""

import hashlib
from dataclasses import replace
from datetime import datetime
from typing import Any, NamedTuple

import numpy as np

from kflock.arrays import Floats, is_sparse
from kflock.config import Config, InputSettings
from kflock.config.dates import PLACEHOLDER, dates_in, fill
from kflock.config.settings import PREVIOUS, SEEDINGS
from kflock.errors import AccessError, InputError
from kflock.faults import reading_from
from kflock.jobs.job import Job
from kflock.progress import Concern
from kflock.results.model import Model
from kflock.results.store.stored import StoredResult, is_result, open_result, root_metadata
from kflock.sources.files import Files, locate
from kflock.sources.names import listing
from kflock.sources.opening import open_source
from kflock.sources.reading import Reading
from kflock.sources.source import InputSchema, Request
from kflock.stages.load import LoadedInput
from kflock.storage import Place


class Origin(NamedTuple):
    """The stored result that a fit starts from."""

    place: Place
    result: StoredResult  # at that place or, after a kill while it was being replaced, the copy that the job kept
    model: Model
    is_replaced: bool  # by this job's own result


def find_origin(job: Job, files: Files | None) -> Origin | None:
    """Returns the stored result that the job starts from, if it starts from one."""
    result = _previous(job) if job.config.model.init == PREVIOUS else named_result(job.config)
    if result is None:
        return None
    place = result.place
    is_replaced = job.output.place.holds(place)
    if is_replaced:  # so it may be this job's own result, which a killed run has put in place
        if job.output.unfinished_job() == job.digest([files], None):  # that run found nothing to start from
            return None
        if kept := job.output.kept_start():
            result = open_result(kept)
    return Origin(place, result, result.model(), is_replaced)


def named_result(config: Config) -> StoredResult | None:
    """Opens the result whose path `init` is. Returns None for a seeding, or a table of centres."""
    init = config.model.init
    if init in SEEDINGS:
        return None
    place = Place.of(init, options_for(init, config))
    with reading_from(place):
        if is_result(place):
            return open_result(place).fit()
        if not place.exists():
            raise InputError(
                f"model.init must be {', '.join(SEEDINGS)}, {PREVIOUS} or a path that exists; {place} does not."
            )
    return None


def options_for(url: str, config: Config) -> dict[str, Any]:
    """Returns the storage options of the output or the input, whichever is on the same kind of storage."""
    protocol = url.partition("://")[0]
    alike = [side.storage_options for side in (config.output, config.input) if side.path.startswith(f"{protocol}://")]
    return alike[0] if alike else config.output.storage_options or config.input.storage_options


def _matching(template: Place) -> list[Place]:
    """Lists the places that a path with dates may stand for. fsspec's glob would take a failure for no match."""
    if not PLACEHOLDER.search(template.path):
        return [template]
    step = template.path.rpartition("/")[2]
    folders = _matching(template.parent)
    if not PLACEHOLDER.search(step):
        return [folder / step for folder in folders]
    return [folder / name for folder in folders for name in folder.names() if dates_in(name, step)]


def _earlier_outputs(template: Place, when: datetime) -> list[Place]:
    """Lists where runs before this time may have put their results, newest first."""
    if not PLACEHOLDER.search(template.path):
        return [template]
    now = dates_in(fill(template.path, when), template.path)
    dates = {place.path: dates_in(place.path, template.path) for place in _matching(template)}
    earlier = sorted(((date, path) for path, date in dates.items() if date and now and date < now), reverse=True)
    return [replace(template, path=path) for _, path in earlier]


def _previous(job: Job) -> StoredResult | None:
    """Returns the newest whole result before this job that has its k and metric."""
    reporter = job.reporter
    wanted = job.config.model
    pattern = Place.of(job.template.output.path, job.config.output.storage_options)
    unlike: list[str] = []
    with reading_from(pattern):
        for place in filter(root_metadata, _earlier_outputs(pattern, job.when)):
            try:
                result = open_result(place).fit()
                model = result.model().settings.model
            except AccessError:
                raise  # it may be whole, and starting from another could renumber the clusters
            except InputError as error:
                reporter.warn(f"Passing over an earlier result: {error}", Concern.DATA)
                continue
            if place is pattern and datetime.fromisoformat(result.attributes["scheduled"]) > job.when:
                break
            if (model.k, model.metric) == (wanted.k, wanted.metric):
                if unlike:
                    reporter.note(f"Passing over {listing(unlike)}, with another k or metric.")
                return result
            unlike.append(str(place))
    if unlike:
        message = f"{unlike[0]} has another k or metric, so the clusters are seeded and numbered afresh."
        reporter.warn(message, Concern.DATA)
    else:
        reporter.note("There is no earlier result: seeding afresh.")
    return None


def stamp_of_start(config: Config, earlier: Model | None) -> str | None:
    """Returns something that changes when the given centres do, or None if none are given."""
    if earlier:
        return hashlib.sha256(earlier.clusters.centers.tobytes()).hexdigest()
    files = locate(_table_settings(config)) if _names_a_path(config) else None
    return files.stamp if files else None


def given_centers(config: Config, loaded: LoadedInput) -> Floats | None:
    """Returns the centres of the model that the input was read to match, or those in the table that `init` names."""
    if loaded.earlier:
        return loaded.earlier.clusters.centers
    return _table_of_centers(config, loaded.schema) if _names_a_path(config) else None


def centers_by_name(earlier: Model, schema: InputSchema) -> Floats:
    """Returns a model's centres with their features in the order of rows that were not read to match it."""
    if not earlier.schema.names or not schema.names:
        return earlier.clusters.centers
    positions = {name: position for position, name in enumerate(earlier.schema.names)}
    if odd := positions.keys() ^ set(schema.names):
        raise InputError(f"Only one of the input and model.init has {listing(sorted(odd))}. Set input.columns.")
    return earlier.clusters.centers[:, [positions[name] for name in schema.names]]


def _names_a_path(config: Config) -> bool:
    return config.model.init not in (*SEEDINGS, PREVIOUS)


def _table_settings(config: Config) -> InputSettings:
    path = config.model.init
    return InputSettings(path=path, id_column="cluster", storage_options=options_for(path, config))


def _table_of_centers(config: Config, schema: InputSchema) -> Floats:
    """Reads the table that `init` names. It has the input's feature names, but is written in its own way."""
    settings = _table_settings(config)
    features_alone = InputSchema(schema.names, schema.width, Reading(features=schema.reading.features))
    values = open_source(locate(settings), Request(settings, fitted=features_alone)).rows.values
    if values.shape[0] != config.model.k:
        raise InputError(f"{settings.path} has {values.shape[0]} centres, but k is {config.model.k}. Make them agree.")
    centers = values[0 : values.shape[0]]
    return np.asarray(centers.toarray() if is_sparse(centers) else centers, np.float64)
