"""One fit from file to stored result. With given centres and `max_iter: 0`, it only labels."""

from collections.abc import Iterator

from kflock.config import ModelSettings
from kflock.config.settings import PREVIOUS
from kflock.progress import Concern
from kflock.results.stored import open_result
from kflock.sources.files import locate
from kflock.stages.compute import require_rows
from kflock.stages.earlier import ROWS_TO_JUDGE, drift, earlier_result, judge_fresh_seeding, stamp_of_start
from kflock.stages.fitting import Fitting
from kflock.stages.job import Job, Stage
from kflock.stages.load import Loaded
from kflock.stages.persist import persist


class SingleJob(Job):
    def _stages(self) -> Iterator[Stage]:
        yield Stage("load", self._load)
        yield Stage("seed", lambda: self._data.run(self._fitting.seed()))
        yield Stage("iterate", lambda: self._data.run(self._fitting.iterate()))
        yield Stage("persist", self._persist)

    def _plans(self) -> Iterator[tuple[Loaded, ModelSettings]]:
        self._read()
        yield self._loaded, self._model

    @property
    def _replaces_origin(self) -> bool:
        return self._origin is not None and self.workspace.output.holds(self._origin.place)

    def _read(self) -> None:
        self.reporter.stage("load")
        config, files = self.config, locate(self.config.input)
        self._origin = earlier_result(config, self.template.output.path, self.when, self.reporter)
        if self._replaces_origin and self.workspace.unfinished_job() == self.digest_of([files], None):
            self._origin = None  # it is this job's own result, which was seeded afresh
        self._start = self._origin  # whose model this run starts from
        if self._replaces_origin and (kept := self.workspace.kept_start()):
            self._start = open_result(kept)
        earlier = self._start.model() if self._start else None
        self._journal = self.begin([files], stamp_of_start(config, earlier))
        self._loaded, self._model = self.load(config, files, earlier), config.model
        self._given = self._loaded.given_centers(config)
        if self._origin and config.model.init == PREVIOUS:
            self.reporter.note(f"Starting from {self._origin.place}.")
            if earlier and earlier.preparation.scale != config.input.scale:
                self.reporter.warn(
                    "input.scale has changed, so costs cannot be compared with the earlier ones.", Concern.DATA
                )
        elif config.model.init == PREVIOUS:
            self._model = config.model.model_copy(
                update={"init": "k-means||", "max_iter": config.model.max_iter or 300}
            )
        if self._given is None or config.model.max_iter:
            require_rows(self._loaded.rows, config.model)

    def _load(self) -> None:
        self._read()
        self._data = self.open(self._loaded, self._model)
        fitting = Fitting(self._data, self._model, self._loaded.preparation, self._given, self.reporter, self._journal)
        self._fitting = self._stack.enter_context(fitting)

    def _persist(self) -> None:
        self.reporter.stage("persist")
        loaded, writer = self._loaded, self.workspace.writer()
        judged = bool(self._origin) and self.config.model.init == PREVIOUS
        rows = ROWS_TO_JUDGE * self._model.k * judged
        model, attributes, sample = persist(
            writer, self.workspace, self.config, loaded, self._data, self._fitting, rows
        )
        if self._origin and loaded.earlier:
            attributes["drift"] = drift(loaded.earlier, model, self._origin.place)
            attributes["drift"] |= judge_fresh_seeding(model, self._data, sample) if judged else {}
        if self._start and self._replaces_origin:
            self.keep_start(self._start)
        self.publish(writer, attributes)
