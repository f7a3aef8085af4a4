"""The job of a sweep: many fits, which share their input's preparation and their passes over it."""

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import override

from kflock.algorithms.checkpointing import State
from kflock.algorithms.labelling import Sink, labelling_needs
from kflock.algorithms.preview import draw_preview
from kflock.algorithms.scores import pair_distances, silhouette
from kflock.config import ModelSettings
from kflock.config.secrets import redact
from kflock.engine import Dataset, Input, Needs, Steps, together
from kflock.errors import AccessError, InputError
from kflock.jobs.earlier import centers_by_name, given_centers
from kflock.jobs.job import Job, Stages
from kflock.jobs.running import RunningJob, places_of, start
from kflock.jobs.sweep_inputs import SweepInputs, earlier_model, group_runs
from kflock.kernels import Centers, make_rows
from kflock.progress import Concern, Reporter
from kflock.results.model import Clusters, Model
from kflock.results.ranking import SweepRun, rank
from kflock.results.store.stored import StoredResult
from kflock.results.store.writing import common_attributes
from kflock.stages.fit import fit_clusters, fit_needs, require_rows
from kflock.stages.label import Labelled
from kflock.stages.load import LoadedInput
from kflock.stages.persist import persist
from kflock.stages.predict import predict

_SIDE_BY_SIDE = 4  # runs that share each pass; more would crowd their bounds out of memory
_FIXED_CENTERS = 8  # a pass costs a run about as much as so many more centres would, whatever its k

type _OnFailure = Callable[[Sequence[SweepRun], InputError], None]


def sweep_job(job: Job) -> Stages:
    """Fits and scores each group of runs, and persists them all with the best one's labels."""
    yield "prepare"
    groups = group_runs(job)
    runs = sorted(itertools.chain.from_iterable(groups), key=lambda run: run.number)
    inputs = SweepInputs(groups)
    with start(job, inputs.files, inputs.starts) as running:
        fail = functools.partial(_record_failure, running, runs)
        first_data = None
        for group in groups:
            yield "load"
            job.reporter.stage("load")
            try:
                loaded = inputs.loaded(group[0].config, running.load)
                largest = _largest_fit(group, loaded.rows)
                data = running.open(loaded, largest, fit_needs(loaded.rows, largest))
            except InputError as error:
                fail(group, error)
                continue

            for batch in itertools.batched(group, _SIDE_BY_SIDE, strict=False):
                yield f"fit runs {batch[0].number} to {batch[-1].number}"
                job.reporter.stage("sweep")
                _fit_side_by_side(running, batch, loaded, data, fail)
                _report_progress(job.reporter, runs, batch)

            yield "score"
            _score(group, data)
            if group is groups[0]:
                first_data = data  # stays cached, since the best run nearly always comes from it
            else:
                data.close()

        yield "persist"
        job.reporter.stage("persist")
        return _persist_runs(running, runs, inputs, first_data)


def plan_sweep(job: Job, load: Callable[..., LoadedInput]) -> Iterator[tuple[Input, Needs]]:
    """Makes the checks of `sweep_job` without writing, and yields each group's rows and needs."""
    groups = group_runs(job)
    inputs = SweepInputs(groups)
    job.output.check(places_of(inputs.files), job.digest(inputs.files, inputs.starts))
    for group in groups:
        rows = inputs.loaded(group[0].config, load).rows
        yield rows, fit_needs(rows, _largest_fit(group, rows))


def _largest_fit(group: list[SweepRun], rows: Input) -> ModelSettings:
    """Returns settings that need as much memory as the runs that go side by side. Those with too high a k will fail."""
    models = [run.config.model for run in group if run.k <= rows.shape[0]] or [group[0].config.model]
    restarts = max(model.n_init for model in models) * min(len(models), _SIDE_BY_SIDE)
    return max(models, key=lambda model: model.k).model_copy(update={"n_init": restarts})


def _record_failure(running: RunningJob, runs: list[SweepRun], failed: Sequence[SweepRun], error: InputError) -> None:
    """Lets the sweep go on without some runs, unless none is left or the fault may pass: one might then be the best."""
    if isinstance(error, AccessError):
        raise error
    running.require_unchanged_input()
    for run in failed:
        run.error = redact(str(error))
    if all(run.error for run in runs):
        raise error
    running.job.reporter.warn(f"Run {', '.join(str(run.number) for run in failed)} failed: {error}", Concern.DATA)


class _RunReporter(Reporter):
    """Keeps a run's warnings for the table of runs, and shows nothing."""

    def __init__(self, run: SweepRun) -> None:
        self._run = run

    @override
    def warn(self, message: str, concern: Concern) -> None:
        self._run.warnings.append(message)


def _fit_side_by_side(
    running: RunningJob, batch: Sequence[SweepRun], loaded: LoadedInput, data: Dataset, fail: _OnFailure
) -> None:
    """Gives each run its model and its share of the time, or else its error, and checkpoints those that are new."""
    began = time.monotonic()
    try:
        data.run(together([_fit_run(running, run, loaded, data, fail) for run in batch]))
    except InputError as error:  # in the rows themselves
        fail(batch, error)
    seconds = time.monotonic() - began

    fresh = [(run, run.model.clusters) for run in batch if run.model and not run.seconds]
    work = [clusters.passes * (run.k + _FIXED_CENTERS) for run, clusters in fresh]
    for (run, clusters), own_work in zip(fresh, work, strict=True):
        run.seconds = seconds * own_work / sum(work)
        running.checkpoints.part(run.number).save("clusters", functools.partial(_as_state, clusters, run.seconds))


def _fit_run(running: RunningJob, run: SweepRun, loaded: LoadedInput, data: Dataset, fail: _OnFailure) -> Steps[None]:
    config = run.config
    checkpointer = running.checkpoints.part(run.number)
    if state := checkpointer.load("clusters"):
        clusters, run.seconds = _from_state(state)
    else:
        try:
            require_rows(data.source, config.model)
            earlier = earlier_model(config)
            given = centers_by_name(earlier, loaded.schema) if earlier else given_centers(config, loaded)
            reporter = _RunReporter(run)
            clusters, _ = yield from fit_clusters(data, config.model, loaded.preparation, given, reporter, checkpointer)
        except InputError as error:
            fail([run], error)
            return
    run.model = Model(config, loaded.schema, loaded.preparation, clusters)


def _as_state(clusters: Clusters, seconds: float) -> State:
    return {name: value for name, value in asdict(clusters).items() if value is not None} | {"seconds": seconds}


def _from_state(state: State) -> tuple[Clusters, float]:
    values = {name: value if value.ndim else value.item() for name, value in state.items()}
    values["history"] = state["history"].tolist()
    seconds = values.pop("seconds")
    return Clusters(**values), seconds


def _report_progress(reporter: Reporter, runs: list[SweepRun], batch: Sequence[SweepRun]) -> None:
    if fitted := [run for run in batch if run.model]:
        ended = [run for run in runs if run.model or run.error]
        reporter.step(len(ended), len(runs), fitted[-1].inertia)


def _score(group: list[SweepRun], data: Dataset) -> None:
    """Gives each fitted run its labels and its silhouette, on the group's preview sample."""
    if not any(run.model for run in group):
        return
    values = data.run(draw_preview(data.source)).values
    rows = make_rows(values, data.metric)
    distances = pair_distances(values, data.metric)
    for run in group:
        if run.model:
            run.labels = rows.nearest(Centers(run.model.points)).labels
            run.silhouette = silhouette(distances, run.labels)


def _persist_runs(
    running: RunningJob, runs: list[SweepRun], inputs: SweepInputs, first_data: Dataset | None
) -> StoredResult:
    """Writes every run's model and the best one's whole result, and publishes them."""
    job = running.job
    scheduled = {"scheduled": job.when.isoformat()}
    writer = running.claim.writer()
    for run in runs:
        if run.model:
            part = writer.part(f"runs/{run.number}")
            described = {"input": inputs.loaded(run.config, running.load).attributes()}
            part.finish(part.put_model(run.model) | described | scheduled)

    best, ranking = rank(runs)
    assert best.model
    clusters = best.model.clusters
    loaded = inputs.loaded(best.config, running.load)
    if best.group == 0 and first_data is not None:
        data = first_data
    else:
        data = running.open(loaded, best.config.model, labelling_needs(best.k))

    def labelling(sink: Sink) -> Steps[Labelled]:
        _, from_sink = yield from predict(data, clusters.centers, best.k, loaded.preparation, job.reporter, sink)
        return clusters, from_sink  # as the run found them, with its history

    part = writer.part("best")
    persisted = persist(running.claim, part, best.config, loaded, data, labelling, gives_advice=True)
    part.finish(persisted.attributes | scheduled)
    return running.publish(writer, common_attributes(job.config) | ranking)
