"""The job of one fit."""

import functools
from collections.abc import Callable, Iterator

from kflock.config import ModelSettings
from kflock.config.settings import PREVIOUS, SEEDINGS
from kflock.engine import Input, Needs
from kflock.jobs.drift import ROWS_TO_JUDGE, drift, judge_fresh_seeding
from kflock.jobs.earlier import Origin, find_origin, given_centers, stamp_of_start
from kflock.jobs.job import Job, Stages
from kflock.jobs.running import places_of, start
from kflock.progress import Concern
from kflock.sources.files import locate
from kflock.stages.fit import asks_only_for_labels, fit_needs, require_rows
from kflock.stages.given_centers import prepare_given
from kflock.stages.iterate import iterate
from kflock.stages.label import label
from kflock.stages.load import LoadedInput
from kflock.stages.persist import persist
from kflock.stages.predict import predict
from kflock.stages.seed import seed


def fit_job(job: Job) -> Stages:
    """Loads, seeds, iterates and persists. Settings that ask only for labels skip the middle two."""
    config = job.config
    reporter = job.reporter
    yield "load"
    reporter.stage("load")
    files = locate(config.input)
    origin = find_origin(job, files)
    earlier = origin.model if origin else None
    with start(job, [files], stamp_of_start(config, earlier)) as running:
        loaded = running.load(config, files, earlier)
        given = given_centers(config, loaded)
        model = _resolved_settings(job, origin, loaded)
        data = running.open(loaded, model, fit_needs(loaded.rows, model))

        if given is not None and asks_only_for_labels(model):
            labelling = functools.partial(predict, data, given, model.k, loaded.preparation, reporter)
        else:
            yield "seed"
            prepared = None if given is None else prepare_given(given, model.k, data, loaded.preparation)
            seeds = data.run(seed(data, model, prepared, reporter, running.checkpoints))
            yield "iterate"
            fit = data.run(iterate(data, seeds, model, reporter, running.checkpoints))
            labelling = functools.partial(label, data, fit, model.k, seeds.are_given, loaded.preparation, reporter)

        yield "persist"
        reporter.stage("persist")
        gives_advice = origin is None or model.max_iter > 0  # an earlier model's scaling is not this run's to change
        judges_seeding = origin is not None and model.init == PREVIOUS
        preview_rows = ROWS_TO_JUDGE * model.k if judges_seeding else 0
        writer = running.claim.writer()
        persisted = persist(running.claim, writer, config, loaded, data, labelling, gives_advice, preview_rows)
        if origin:
            change = drift(origin.model, persisted.model, origin.place)
            if judges_seeding:
                change |= judge_fresh_seeding(persisted.model, data, persisted.preview)
            persisted.attributes["drift"] = change
            if origin.is_replaced:
                running.claim.keep_start(origin.result)
        return running.publish(writer, persisted.attributes)


def plan_fit(job: Job, load: Callable[..., LoadedInput]) -> Iterator[tuple[Input, Needs]]:
    """Makes the checks of `fit_job` without writing, and yields the rows and the needs that it would have."""
    config = job.config
    files = locate(config.input)
    origin = find_origin(job, files)
    earlier = origin.model if origin else None
    job.output.check(places_of([files]), job.digest([files], stamp_of_start(config, earlier)))
    loaded = load(config, files, earlier)
    given_centers(config, loaded)  # for its checks
    yield loaded.rows, fit_needs(loaded.rows, _resolved_settings(job, origin, loaded))


def _resolved_settings(job: Job, origin: Origin | None, loaded: LoadedInput) -> ModelSettings:
    """Returns the settings to fit by, once they are checked. `previous` with no earlier result means a default fit."""
    model = job.config.model
    if model.init == PREVIOUS and origin:
        job.reporter.note(f"Starting from {origin.place}.")
        if origin.model.preparation.scale != job.config.input.scale:
            message = "input.scale has changed, so costs cannot be compared with the earlier ones."
            job.reporter.warn(message, Concern.DATA)
    elif model.init == PREVIOUS:
        default = ModelSettings(k=model.k)
        model = model.model_copy(update={"init": default.init, "max_iter": model.max_iter or default.max_iter})
    if model.init in SEEDINGS or model.max_iter > 0:
        require_rows(loaded.rows, model)
    return model
