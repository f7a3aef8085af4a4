"""Starting from earlier centres: a stored result, last night's, or a table."""

import hashlib
from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from kflock.algorithms.journal import FORGETFUL
from kflock.algorithms.labelling import label
from kflock.arrays import Floats
from kflock.config import Config, InputSettings, ModelSettings
from kflock.config.dates import PLACEHOLDER, dates_in, fill
from kflock.config.settings import PREVIOUS, SEEDINGS
from kflock.engine import Dataset, Input
from kflock.errors import AccessError, InputError
from kflock.faults import reading_from
from kflock.kernels import Centers
from kflock.progress import SILENT, Concern, Reporter
from kflock.results.model import Model
from kflock.results.stored import Result, is_result, open_result, root_metadata
from kflock.sources.files import locate
from kflock.sources.names import listing
from kflock.sources.opening import open_source
from kflock.sources.reading import Reading
from kflock.sources.source import FittedInput, Request
from kflock.stages.seed import seed
from kflock.storage import Place

_CLEARLY_BETTER = 0.05
ROWS_TO_JUDGE = 100  # for each centre


def options_for(url: str, config: Config) -> dict[str, Any]:
    """Those of the output or the input, whichever is on the same kind of storage."""
    protocol, sides = url.partition("://")[0], (config.output, config.input)
    alike = [side.storage_options for side in sides if side.path.startswith(f"{protocol}://")]
    return alike[0] if alike else config.output.storage_options or config.input.storage_options


def _matching(template: Place) -> list[Place]:
    """The places that a path with dates may stand for. fsspec's glob would take a failure for no match."""
    if not PLACEHOLDER.search(template.path):
        return [template]
    step = template.path.rpartition("/")[2]
    folders = _matching(template.parent)
    if not PLACEHOLDER.search(step):
        return [folder / step for folder in folders]
    return [folder / name for folder in folders for name in folder.names() if dates_in(name, step)]


def _candidates(template: Place, when: datetime) -> list[Place]:
    """Newest first."""
    if not PLACEHOLDER.search(template.path):
        return [template]
    now = dates_in(fill(template.path, when), template.path)
    dates = {place.path: dates_in(place.path, template.path) for place in _matching(template)}
    earlier = sorted(((date, path) for path, date in dates.items() if date and now and date < now), reverse=True)
    return [replace(template, path=path) for _, path in earlier]


def _previous(config: Config, template: str, when: datetime, reporter: Reporter) -> Result | None:
    """The newest whole result before this run that has its k and metric."""
    pattern = Place.of(template, config.output.storage_options)
    unlike: list[str] = []
    with reading_from(pattern):
        for place in filter(root_metadata, _candidates(pattern, when)):
            try:
                result = open_result(place).fit()
                model = result.model().settings.model
            except AccessError:
                raise  # it may be whole, and starting from another could renumber the clusters
            except InputError as error:
                reporter.warn(f"Passing over an earlier result: {error}", Concern.DATA)
                continue
            if datetime.fromisoformat(result.attributes["scheduled"]) > when and place is pattern:
                break
            if (model.k, model.metric) == (config.model.k, config.model.metric):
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


def earlier_result(config: Config, template: str, when: datetime, reporter: Reporter) -> Result | None:
    """The result that `init` names, if it names one. `template` is output.path before its dates were filled in."""
    init = config.model.init
    if init in SEEDINGS:
        return None
    if init == PREVIOUS:
        return _previous(config, template, when, reporter)
    with reading_from(place := Place.of(init, options_for(init, config))):
        if is_result(place):
            return open_result(place).fit()
        if not place.exists():
            raise InputError(
                f"model.init must be {', '.join(SEEDINGS)}, {PREVIOUS} or a path that exists; {place} does not."
            )
    return None


def stamp_of_start(config: Config, earlier: Model | None) -> str | None:
    """Changes when the given centres do."""
    if earlier:
        return hashlib.sha256(earlier.outcome.centers.tobytes()).hexdigest()
    files = None if config.model.init in (*SEEDINGS, PREVIOUS) else locate(_table_settings(config))
    return files.stamp if files else None


def _table_settings(config: Config) -> InputSettings:
    return InputSettings(
        path=config.model.init, id_column="cluster", storage_options=options_for(config.model.init, config)
    )


def table_of_centers(config: Config, features: FittedInput) -> Floats:
    """The centres in the table that `init` names. It has the features' names, but is written in its own way."""
    settings = _table_settings(config)
    features_alone = FittedInput(features.names, features.width, Reading(features=features.reading.features))
    values = open_source(locate(settings), Request(settings, fitted=features_alone)).rows.values
    if values.shape[0] != config.model.k:
        raise InputError(f"{settings.path} has {values.shape[0]} centres, but k is {config.model.k}. Make them agree.")
    centers = values[0 : values.shape[0]]
    return np.asarray(centers.toarray() if hasattr(centers, "toarray") else centers, np.float64)


def centers_by_name(earlier: Model, features: FittedInput) -> Floats:
    """For rows that were not read to match the earlier model."""
    if not earlier.features.names or not features.names:
        return earlier.outcome.centers
    places = {name: place for place, name in enumerate(earlier.features.names)}
    if odd := places.keys() ^ set(features.names):
        raise InputError(f"Only one of the input and model.init has {listing(sorted(odd))}. Set input.columns.")
    return earlier.outcome.centers[:, [places[name] for name in features.names]]


def drift(before: Model, after: Model, origin: Place) -> dict[str, Any]:
    gaps = after.points - after.preparation.prepare_centers(before.outcome.centers, after.metric)
    return {
        "previous": str(origin),
        "shift": np.linalg.norm(gaps, axis=1),
        "share_change": after.outcome.shares - before.outcome.shares,
        "rows": [int(each.outcome.sizes.sum()) for each in (before, after)],
        "cost_per_row": [each.outcome.inertia / (each.outcome.weights.sum() or 1) for each in (before, after)],
    }


def judge_fresh_seeding(model: Model, data: Dataset, sample: Input) -> dict[str, Any]:
    """Seeds afresh on most of a sample, and compares with the carried centres on the rest."""
    k, split = model.settings.model.k, sample.shape[0] * 2 // 3
    train, test = (Input(sample.values[rows], sample.weights[rows]) for rows in (slice(split), slice(split, None)))
    if np.count_nonzero(train.weights) < 5 * k:
        return {}
    with data.local(train, scans=60) as few:
        (start,) = few.run(seed(few, ModelSettings(k=k), SILENT, FORGETFUL))
    with data.local(test, scans=2) as few:
        fresh, carried = (few.run(label(Centers(centers))).costs.sum() for centers in (start.centers, model.points))
    gain = float(1 - fresh / carried) if carried else 0.0
    return {"fresh_gain": gain, "reseed": gain > _CLEARLY_BETTER}
