"""The load stage: from an input's files to rows that can be read a block at a time."""

import functools
from contextlib import ExitStack, closing
from dataclasses import asdict, dataclass, replace
from typing import Any

from kflock.config import ComputeSettings, Config, InputSettings, ModelSettings
from kflock.engine import Input
from kflock.engine.spill import TemporaryFolder
from kflock.errors import InputError
from kflock.progress import Reporter
from kflock.resources import LIBRARY_BYTES, SMALLEST_SPOOL, memory_budget, spool_room, usable_cores
from kflock.results.model import Model
from kflock.sources.files import Files
from kflock.sources.names import listing
from kflock.sources.opening import open_source
from kflock.sources.preprocessing.codes import refuse_undeclared_codes
from kflock.sources.preprocessing.empty_features import refuse_empty_features
from kflock.sources.preprocessing.preparation import Preparation
from kflock.sources.source import InputSchema, Request, Source
from kflock.sources.spool import Spool
from kflock.storage import Place

_LISTED_NAMES = 20  # in a note: about two lines


@dataclass(frozen=True)
class LoadedInput:
    """One input, read once for however many fits."""

    files: Files | None  # None for an example
    source: Source
    preparation: Preparation
    earlier: Model | None  # whose features and preparation these rows have
    passes: int = 0  # that its statistics took

    @property
    def rows(self) -> Input:
        """The rows, which are prepared as each block is read."""
        return self.preparation.attach(self.source.rows)

    @property
    def schema(self) -> InputSchema:
        """What a model of these rows knows of them. One that starts from another keeps that one's names."""
        source = self.source
        names = source.rows.features if source.reading.named or source.idf is not None else None
        if self.earlier and self.earlier.schema.names:
            names = self.earlier.schema.names
        return InputSchema(list(names) if names else None, source.rows.shape[1], source.reading, source.idf)

    def attributes(self) -> dict[str, Any]:
        """Returns the result's `input` attribute."""
        rows, width = self.source.rows.shape
        reading = self.source.reading
        return {
            "rows": rows,
            "features": width,
            "masked": self.preparation.masked,
            "id_column": reading.id_column,
            "left_out": reading.left_out,
            "reading": asdict(reading),
            "stamp": self.files and self.files.stamp,
        }


def make_spool(compute: ComputeSettings, resources: ExitStack, shared_folder: Place | None = None) -> Spool:
    """Returns the spool for a job's parsed rows. What it does not hold goes to `shared_folder`, or a temporary one."""

    @functools.cache
    def folder() -> Place:
        return shared_folder or Place.of(str(resources.enter_context(closing(TemporaryFolder())).path))

    # Workers in other processes must find the rows in files.
    return Spool(folder, spool_room(memory_budget(compute)) if compute.scheduler == "threads" else SMALLEST_SPOOL)


def load(config: Config, files: Files | None, earlier: Model | None, spool: Spool, reporter: Reporter) -> LoadedInput:
    """Opens an input and says what it found. With an `earlier` model, it is read and prepared as that one's was."""
    settings = config.input
    budget = memory_budget(config.compute)
    threads = config.compute.workers or usable_cores()
    request = Request(settings, spool=spool, threads=threads, memory=budget - LIBRARY_BYTES - spool_room(budget))
    preparation = Preparation(settings.missing, settings.scale)
    if earlier:
        _require_same_settings(settings, config.model, earlier)
        request = replace(request, fitted=earlier.schema)
        if earlier.preparation.scale == settings.scale:
            preparation = replace(earlier.preparation, missing=settings.missing)

    source = open_source(files, request)
    if files and request.missing_values is None:
        source = _watching_for_codes(source, earlier)
    preparation = replace(preparation, masked=source.masked)
    if earlier:
        _require_same_width(source, earlier)
        refuse_empty_features(source.rows, preparation, earlier.schema, threads)

    loaded = LoadedInput(files, source, preparation, earlier)
    for note in _notes(loaded):
        reporter.note(note)
    return loaded


def _watching_for_codes(source: Source, earlier: Model | None) -> Source:
    """Has each block refuse a number such as -9999, which probably means missing."""
    centers = earlier.clusters.centers if earlier and not earlier.metric.normalised else None
    inspect = functools.partial(refuse_undeclared_codes, source.rows.features, centers=centers)
    return replace(source, rows=replace(source.rows, inspect=inspect))


def _require_same_settings(settings: InputSettings, model: ModelSettings, earlier: Model) -> None:
    stored = earlier.settings
    if stored.model.k != model.k:
        raise InputError(
            f"k is {model.k}, but model.init names a result with {stored.model.k} clusters. Make them agree."
        )
    for key in ("columns", "exclude", "text_column"):
        is_same_column = key == "text_column" and settings.text_column == earlier.schema.reading.text_column
        if getattr(settings, key) not in (getattr(stored.input, key), None, ()) and not is_same_column:
            raise InputError(
                f"input.{key} differs from that of the result whose centres this run starts from. "
                "Restore it, or seed afresh with model.init: k-means||."
            )


def _require_same_width(source: Source, earlier: Model) -> None:
    if source.rows.shape[1] != earlier.schema.width:
        raise InputError(
            f"The input has {source.rows.shape[1]} features, but the model has {earlier.schema.width}. "
            "Give rows like those it was fitted on."
        )


def _notes(loaded: LoadedInput) -> list[str]:
    """Says what was read, and what was left out."""
    source = loaded.source
    rows, width = source.rows.shape
    if source.idf is not None:
        used = f"{width:,} terms"
    elif source.rows.features:
        used = f"{width:,} features: {listing(loaded.schema.shown_names, _LISTED_NAMES)}"
    else:
        used = f"{width:,} features"
    notes = [*source.notes, f"Using {rows:,} rows of {used}."]
    if reasons := [f"{name} ({reason})" for name, reason in source.reading.left_out.items()]:
        notes.append(f"Left out: {listing(reasons, _LISTED_NAMES)}.")
    return notes
