"""The load stage: from a path to prepared rows on threads or a cluster."""

import functools
from dataclasses import asdict, dataclass, replace
from typing import Any

from kflock.arrays import Floats
from kflock.config import Config, InputSettings, ModelSettings
from kflock.config.settings import PREVIOUS, SEEDINGS
from kflock.engine import Dataset, Input, counted
from kflock.errors import InputError
from kflock.results.model import Model
from kflock.sources.files import Files
from kflock.sources.names import listing
from kflock.sources.opening import open_source
from kflock.sources.preprocessing.codes import refuse_undeclared_codes
from kflock.sources.preprocessing.empty_features import refuse_empty_features
from kflock.sources.preprocessing.preparation import Preparation
from kflock.sources.preprocessing.statistics import learn
from kflock.sources.source import FittedInput, Request, Source
from kflock.stages.earlier import table_of_centers


@dataclass(frozen=True)
class Loaded:
    """One input, read and prepared once for however many fits."""

    files: Files | None
    source: Source
    preparation: Preparation
    earlier: Model | None  # whose features and preparation these rows have
    passes: int = 0

    @property
    def rows(self) -> Input:
        return self.preparation.attach(self.source.rows)

    @property
    def features(self) -> FittedInput:
        """What a model of these rows knows of them. One that starts from another keeps that one's names."""
        source = self.source
        is_named = source.reading.named or source.idf is not None
        names = (self.earlier and self.earlier.features.names) or (source.rows.features if is_named else None)
        return FittedInput(list(names) if names else None, source.rows.shape[1], source.reading, source.idf)

    def facts(self) -> dict[str, Any]:
        """For the result's attributes."""
        rows, reading = self.source.rows, self.source.reading
        return {
            "rows": rows.shape[0],
            "features": rows.shape[1],
            "masked": self.preparation.masked,
            "id_column": reading.id_column,
            "left_out": reading.left_out,
            "reading": asdict(reading),
            "stamp": self.files and self.files.stamp,
        }

    def notes(self) -> list[str]:
        """What was read, and what was left out."""
        source = self.source
        rows, width = source.rows.shape
        if source.idf is not None:
            used = f"{width:,} terms"
        elif source.rows.features:
            used = f"{width:,} features: {listing(self.features.shown_names, 20)}"
        else:
            used = f"{width:,} features"
        notes = [*source.notes, f"Using {rows:,} rows of {used}."]
        if reasons := [f"{name} ({reason})" for name, reason in source.reading.left_out.items()]:
            notes.append(f"Left out: {listing(reasons, 20)}.")
        return notes

    def given_centers(self, config: Config) -> Floats | None:
        if self.earlier:
            return self.earlier.outcome.centers
        return None if config.model.init in (*SEEDINGS, PREVIOUS) else table_of_centers(config, self.features)

    def with_statistics(self, unprepared: Dataset) -> Loaded:
        passes = []
        preparation = unprepared.run(
            counted(learn(self.preparation, self.source.rows.features), lambda: passes.append(1))
        )
        return replace(self, preparation=preparation, passes=len(passes))


def _require_same_columns(settings: InputSettings, model: ModelSettings, earlier: Model) -> None:
    stored = earlier.settings
    if stored.model.k != model.k:
        raise InputError(
            f"k is {model.k}, but model.init names a result with {stored.model.k} clusters. Make them agree."
        )
    for key in ("columns", "exclude", "text_column"):
        is_same_column = key == "text_column" and settings.text_column == earlier.features.reading.text_column
        if getattr(settings, key) not in (getattr(stored.input, key), None, ()) and not is_same_column:
            raise InputError(
                f"input.{key} differs from that of the result whose centres this run starts from. "
                "Restore it, or seed afresh with model.init: k-means||."
            )


def load(config: Config, files: Files | None, request: Request, earlier: Model | None) -> Loaded:
    settings, preparation = config.input, Preparation(config.input.missing, config.input.scale)
    if earlier:
        _require_same_columns(settings, config.model, earlier)
        request = replace(request, fitted=earlier.features)
        if earlier.preparation.scale == settings.scale:
            preparation = replace(earlier.preparation, missing=settings.missing)
    source = open_source(files, request)
    if earlier and source.rows.shape[1] != earlier.features.width:
        raise InputError(
            f"The input has {source.rows.shape[1]} features, but the model has {earlier.features.width}. "
            "Give rows like those it was fitted on."
        )
    if files and request.missing_values is None:
        centers = earlier.outcome.centers if earlier and not earlier.metric.normalised else None
        inspect = functools.partial(refuse_undeclared_codes, source.rows.features, centers=centers)
        source = replace(source, rows=replace(source.rows, inspect=inspect))
    preparation = replace(preparation, masked=source.masked)
    if earlier:
        refuse_empty_features(source.rows, preparation, earlier.features, request.threads)
    return Loaded(files, source, preparation, earlier)
