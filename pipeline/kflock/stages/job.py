"""What a fit and a sweep share: the output's workspace, the cluster, the checkpoints, and loading."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from datetime import datetime
from functools import cached_property
from typing import Any, NamedTuple, Self

from kflock.algorithms.journal import FORGETFUL, Journal
from kflock.config import Config, ModelSettings
from kflock.config.dates import dated
from kflock.config.secrets import public
from kflock.engine import Dataset, Input
from kflock.engine.spill import Scratch, remove_abandoned
from kflock.errors import AccessError, ChangedInputError, InputError, RunError
from kflock.faults import writing_to
from kflock.progress import Reporter
from kflock.resources import LIBRARY_BYTES, SMALLEST_SPOOL, format_bytes, memory_budget, spool_room, usable_cores
from kflock.results.checkpoints import Checkpoints
from kflock.results.model import Model
from kflock.results.stored import Result, open_result
from kflock.results.workspace import Workspace
from kflock.results.writing import Writer
from kflock.sources.files import Files
from kflock.sources.source import Request
from kflock.sources.spool import Spool
from kflock.stages.compute import connect, open_dataset, plan_for
from kflock.stages.load import Loaded, load
from kflock.storage import Place
from kflock.version import __version__

_ONE_PASS = ModelSettings(k=1, init="given", max_iter=0)


class Stage(NamedTuple):
    name: str
    run: Callable[[], None]


class Job(ABC):
    """Enter it, run each of its stages in turn, and take the result."""

    def __init__(self, config: Config, when: datetime, reporter: Reporter) -> None:
        self.template, self.config, self.when, self.reporter = config, dated(config, when), when, reporter
        self.workspace, self._stack = Workspace(self.config.output), ExitStack()
        self._digest = ""
        self._dry = False
        self._scratch: Scratch | None = None
        self._checkpoints: Checkpoints | None = None
        self._result: Result | None = None
        self._in_use: list[Files] = []  # the inputs that are being read

    def __enter__(self) -> Self:
        self._stack.callback(self.workspace.close)
        return self

    def __exit__(self, *failure: object) -> None:
        self._stack.close()

    @abstractmethod
    def _stages(self) -> Iterator[Stage]: ...

    @abstractmethod
    def _plans(self) -> Iterator[tuple[Loaded, ModelSettings]]:
        """Loads each input, for a dry run."""

    def stages(self) -> Iterator[Stage]:
        for name, run in self._stages():
            yield Stage(name, self._explaining_failure()(run))

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        """Tells bad input from a fault that may pass. Checkpoints prove that all of the input was once read well."""
        with writing_to(self.workspace.output):
            try:
                yield
            except InputError as raised:
                error = raised
                try:
                    self.require_unchanged_input()
                except AccessError as cause:
                    error = cause
                if isinstance(error, AccessError) and self._checkpoints and self._checkpoints.exist():
                    message = f"{str(error).rstrip('.')}. The work so far is kept: mend that, and run the same command."
                    raise RunError(message) from None
                raise error from None

    def require_unchanged_input(self) -> None:
        """Refuses to go on with rows that may be a mix of two versions of the input."""
        try:
            for files in self._in_use:
                files.require_unchanged()
        except ChangedInputError:
            if self._checkpoints:  # if the old input were put back, they would pass for its own
                self._checkpoints.remove()
            raise

    def run(self) -> Result:
        for stage in self.stages():
            stage.run()
        return self.result()

    def result(self) -> Result:
        assert self._result
        return self._result

    def dry_run(self) -> Iterator[str]:
        """The plan, in lines. Nothing is written."""
        self._dry = True
        for loaded, model in self._plans():
            rows = loaded.rows
            plan, size = plan_for(rows, model, self.config.compute), rows.shape[0] * rows.row_bytes
            yield f"shape   {rows.shape[0]:,} rows x {rows.shape[1]:,} features, {format_bytes(size)}"
            yield f"blocks  {rows.block_count:,} of {rows.block_rows:,} rows, on {plan.threads} threads"
            memory, working, cache = map(format_bytes, (plan.memory, plan.working, plan.cache))
            yield f"memory  at most {memory} a process: {working} to work in, {cache} to hold blocks"
            yield "rows    " + (
                "fit in one process's memory" if 1.5 * size < plan.cache else "stream where they do not fit"
            )

    def digest_of(self, inputs: list[Files | None], starts: object) -> str:
        """Equal for jobs that do the same work. `starts` tells apart the centres that a job may be given."""
        settings = public(self.template.model_dump(include={"input", "model", "sweep"}))
        facts = [__version__, settings, starts, [files and (str(files.root), files.stamp) for files in inputs]]
        return hashlib.sha256(repr(facts).encode()).hexdigest()[:16]

    def begin(self, inputs: list[Files | None], starts: object) -> Journal:
        """Claims the output, and returns the job's checkpoints."""
        self._digest = self.digest_of(inputs, starts)
        places = [place for files in inputs if files for place in files.originals]
        self.workspace.check(places, self._digest)
        if self._dry:
            return FORGETFUL
        self.workspace.open()
        remove_abandoned()
        self.workspace.check(places, self._digest)  # again, now that no other run can change it
        self._checkpoints = Checkpoints.open(self.workspace.checkpoints, self._digest, self.reporter)
        return self._checkpoints

    def _spool_folder(self) -> Place:
        if self.config.compute.scheduler in ("threads", "processes") or self._dry:
            if not self._scratch:
                self._scratch = Scratch()
                self._stack.callback(self._scratch.close)
            return Place.of(str(self._scratch.path))
        return self.workspace.own / "spool"

    @cached_property
    def _spool(self) -> Spool:
        """For the parsed rows of all the job's inputs. Workers in other processes must find them in files."""
        compute = self.config.compute
        return Spool(
            self._spool_folder, spool_room(memory_budget(compute)) if compute.scheduler == "threads" else SMALLEST_SPOOL
        )

    def load(self, config: Config, files: Files | None, earlier: Model | None) -> Loaded:
        memory = memory_budget(config.compute)
        request = Request(
            config.input,
            spool=self._spool,
            threads=config.compute.workers or usable_cores(),
            memory=memory - LIBRARY_BYTES - spool_room(memory),
        )
        if files:
            self._in_use.append(files)
        loaded = load(config, files, request, earlier)
        if files and (files.scratch or not files.is_read_in_place):  # the rest of the run reads a copy
            self._in_use.pop().require_unchanged()
        for note in loaded.notes():
            self.reporter.note(note)
        if loaded.preparation.needs_statistics and not self._dry:
            loaded.preparation.attach(loaded.source.rows)  # refuses sparse rows
            with self._open(replace(loaded.source.rows, checked=False), _ONE_PASS, files) as unprepared:
                return loaded.with_statistics(unprepared)
        return loaded

    @cached_property
    def _client(self) -> Any:
        client = self._stack.enter_context(connect(self.config.compute))
        if client and not client.nthreads():
            self.reporter.note(f"Waiting for a worker to join {self.config.compute.scheduler}.")
        return client

    def _open(self, rows: Input, model: ModelSettings, files: Files | None) -> Dataset:
        plan_for(rows, model, self.config.compute)  # a job that cannot fit is refused before any cluster starts
        read_there = files.places[:1] if files and files.is_read_in_place else []
        return open_dataset(
            rows, model, self.config.compute, self._client, shared=[*read_there, *self.workspace.witnesses]
        )

    def open(self, loaded: Loaded, model: ModelSettings) -> Dataset:
        return self._stack.enter_context(self._open(loaded.rows, model, loaded.files))

    def keep_start(self, start: Result) -> None:
        """Copies a result's model, before this job's result replaces it."""
        if writer := self.workspace.keep_start(self._digest):
            model = start.model()
            facts = start.attributes["input"] | {"reading": asdict(model.features.reading)}
            writer.finish(writer.put_model(model) | {"input": facts})

    def publish(self, writer: Writer, attributes: dict[str, Any]) -> None:
        writer.finish(attributes | {"scheduled": self.when.isoformat()})
        self.require_unchanged_input()
        self.workspace.publish(self._digest)
        self._result = open_result(self.workspace.output)
        self.workspace.finish()
