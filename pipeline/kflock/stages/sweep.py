"""Many fits of one input, which share its preparation and their passes over it."""

import itertools
import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from functools import partial

from kflock.algorithms.glance import glance
from kflock.algorithms.scores import pair_distances, silhouette
from kflock.config import Config, InputSettings, ModelSettings
from kflock.config.dates import dated
from kflock.config.loading import sweep_runs
from kflock.config.secrets import public, redact
from kflock.config.settings import PREVIOUS
from kflock.engine import Dataset, Steps, together
from kflock.errors import AccessError, InputError
from kflock.kernels import Centers, make_rows
from kflock.progress import SILENT, Concern, Reporter
from kflock.results.model import Model, Outcome
from kflock.results.ranking import Run, rank
from kflock.results.writing import common_attributes
from kflock.sources.files import Files, locate
from kflock.stages.compute import require_rows
from kflock.stages.earlier import centers_by_name, earlier_result, stamp_of_start
from kflock.stages.fitting import Fitting
from kflock.stages.job import Job, Stage
from kflock.stages.load import Loaded
from kflock.stages.persist import persist

_SIDE_BY_SIDE = 4  # runs that share each pass; more would crowd their bounds out of memory
_LOCATING = {"path", "storage_options", "array"}  # the settings that decide which files are read


@dataclass
class _Group:
    """Runs with one preparation and metric."""

    runs: list[Run]
    loaded: Loaded | None = None
    data: Dataset | None = None

    @property
    def largest(self) -> ModelSettings:
        """For the memory plan."""
        models = [run.config.model for run in self.runs]
        restarts = max(model.n_init for model in models) * min(len(models), _SIDE_BY_SIDE)
        return max(models, key=lambda model: model.k).model_copy(update={"n_init": restarts})


class _Quiet(Reporter):
    def __init__(self, run: Run) -> None:
        self._run = run

    def warn(self, message: str, concern: Concern) -> None:
        self._run.warnings.append(message)


def _key(settings: InputSettings, fields: set[str] | None = None) -> str:
    """Equal for equal settings. Their own repr leaves out storage_options, which may lead to other rows."""
    return repr(settings.model_dump(include=fields))


class SweepJob(Job):
    def _groups(self) -> list[_Group]:
        groups: dict[str, _Group] = {}
        for number, (settings, config) in enumerate(sweep_runs(self.template)):
            if config.model.init == PREVIOUS:
                raise InputError("A sweep compares fresh fits, so model.init cannot be previous.")
            runs = groups.setdefault(f"{_key(config.input)} {config.model.metric}", _Group([])).runs
            runs.append(Run(number, public(settings), dated(config, self.when), group=0))
        for number, group in enumerate(groups.values()):
            for run in group.runs:
                run.group = number
        return list(groups.values())

    def _begin(self) -> None:
        self._all, self._read = self._groups(), dict[str, Loaded]()
        self._files: dict[str, Files | InputError | None] = {}
        for settings in (group.runs[0].config.input for group in self._all):
            if (key := _key(settings, _LOCATING)) not in self._files:
                try:
                    self._files[key] = locate(settings)
                except AccessError:
                    raise
                except InputError as error:
                    self._files[key] = error
        starts = {run.config.model.init: run.config for group in self._all for run in group.runs}
        inputs = [files for files in self._files.values() if not isinstance(files, InputError)]
        self._journal = self.begin(inputs, [self._stamp_of_start(config) for config in starts.values()])

    def _earlier(self, config: Config) -> Model | None:
        origin = earlier_result(config, "", self.when, SILENT)
        return origin.model() if origin else None

    def _stamp_of_start(self, config: Config) -> str | None:
        try:
            return stamp_of_start(config, self._earlier(config))
        except InputError:  # its runs fail when their turn comes
            return None

    def _stages(self) -> Iterator[Stage]:
        yield Stage("prepare", self._begin)
        for group in self._all:
            yield Stage("load", partial(self._load, group))
            for start in range(0, len(group.runs) if group.data else 0, _SIDE_BY_SIDE):
                runs = group.runs[start : start + _SIDE_BY_SIDE]
                yield Stage(f"fit runs {runs[0].number} to {runs[-1].number}", partial(self._fit, group, runs))
            if group.data:
                yield Stage("score", partial(self._score, group))
        yield Stage("persist", self._persist)

    def _plans(self) -> Iterator[tuple[Loaded, ModelSettings]]:
        self._begin()
        return ((self._loaded_for(group), group.largest) for group in self._all)

    def _loaded_for(self, group: _Group) -> Loaded:
        config = group.runs[0].config
        if isinstance(files := self._files[_key(config.input, _LOCATING)], InputError):
            raise files
        if (key := _key(config.input)) not in self._read:
            self._read[key] = self.load(config, files, None)
        return self._read[key]

    def _fail(self, runs: list[Run], error: InputError) -> None:
        """Goes on without these runs, unless the fault may pass: one of them might then be the best."""
        if isinstance(error, AccessError):
            raise error
        self.require_unchanged_input()
        for run in runs:
            run.error = redact(str(error))
        if all(run.error for group in self._all for run in group.runs):
            raise error
        self.reporter.warn(f"Run {', '.join(str(run.number) for run in runs)} failed: {error}", Concern.DATA)

    def _load(self, group: _Group) -> None:
        self.reporter.stage("load")
        try:
            group.loaded = self._loaded_for(group)
            fitting = [run for run in group.runs if run.config.model.k <= group.loaded.rows.shape[0]]
            group.data = self.open(group.loaded, _Group(fitting or group.runs[:1]).largest)
        except InputError as error:
            self._fail(group.runs, error)

    def _fit(self, group: _Group, runs: list[Run]) -> None:
        assert group.data and group.loaded
        self.reporter.stage("sweep")
        began = time.monotonic()
        try:
            group.data.run(together([self._steps(run, group.loaded, group.data) for run in runs]))
        except InputError as error:  # in the rows themselves
            self._fail(runs, error)
        fresh = [run for run in runs if run.model and not run.seconds]
        effort = [run.model.outcome.passes * (run.config.model.k + 8) for run in fresh if run.model]
        for run, part in zip(fresh, effort, strict=True):
            assert run.model
            run.seconds = (time.monotonic() - began) * part / sum(effort)
            state = {name: value for name, value in asdict(run.model.outcome).items() if value is not None}
            self._journal.part(run.number).record("outcome", partial(dict, state, seconds=run.seconds))
        every = [run for each in self._all for run in each.runs]
        if last := next((run.model for run in reversed(runs) if run.model), None):
            self.reporter.step(sum(bool(run.model or run.error) for run in every), len(every), last.outcome.inertia)

    def _steps(self, run: Run, loaded: Loaded, data: Dataset) -> Steps[None]:
        config, journal = run.config, self._journal.part(run.number)
        if state := journal.recall("outcome"):
            run.seconds = float(state.pop("seconds"))
            outcome = Outcome(
                **{
                    name: value.tolist() if name == "history" or not value.ndim else value
                    for name, value in state.items()
                }
            )
        else:
            try:
                require_rows(data.source, config.model)
                earlier = self._earlier(config)
                given = centers_by_name(earlier, loaded.features) if earlier else loaded.given_centers(config)
                with Fitting(data, config.model, loaded.preparation, given, _Quiet(run), journal) as fitting:
                    yield from fitting.seed()
                    yield from fitting.iterate()
                    outcome, _ = yield from fitting.label(None)
            except InputError as error:
                self._fail([run], error)
                return
        run.model = Model(config, loaded.features, loaded.preparation, outcome)

    def _score(self, group: _Group) -> None:
        assert group.data
        if not any(run.model for run in group.runs):
            return
        values = group.data.run(glance(group.data.source)).values
        rows, distances = make_rows(values, group.data.metric), pair_distances(values, group.data.metric)
        for run in group.runs:
            if run.model:
                run.labels = rows.nearest(Centers(run.model.points)).labels
                run.silhouette = silhouette(distances, run.labels)
        if group is not self._all[0]:
            group.data.close()  # the best run nearly always comes from the first group

    def _persist(self) -> None:
        self.reporter.stage("persist")
        runs = sorted(itertools.chain.from_iterable(group.runs for group in self._all), key=lambda run: run.number)
        writer, (best, attributes) = self.workspace.writer(), rank(runs)
        when = {"scheduled": self.when.isoformat()}
        for run in runs:
            if run.model and (loaded := self._all[run.group].loaded):
                part = writer.part(f"runs/{run.number}")
                part.finish(part.put_model(run.model) | {"input": loaded.facts()} | when)
        group, part = self._all[best.group], writer.part("best")
        assert best.model and group.loaded and group.data
        if best.group:
            group.data = self.open(group.loaded, best.config.model)
        labelling = best.config.model.model_copy(update={"max_iter": 0, "medoids": False})
        with Fitting(
            group.data, labelling, group.loaded.preparation, best.model.outcome.centers, self.reporter
        ) as fitting:
            group.data.run(fitting.seed())
            group.data.run(fitting.iterate())
            part.finish(
                persist(
                    part, self.workspace, best.config, group.loaded, group.data, fitting, known=best.model.outcome
                ).attributes
                | when
            )
        self.publish(writer, common_attributes(self.config) | attributes)
