"""The load stage: from a path to prepared rows on threads or a cluster."""

from dataclasses import dataclass, replace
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
from kflock.sources.preparation import Preparation
from kflock.sources.source import Fitted, Request, Source
from kflock.sources.statistics import learn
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
    def features(self) -> Fitted:
        rows = self.source.rows
        names = rows.features or (self.earlier and self.earlier.features.names)
        return Fitted(list(names) if names else None, rows.shape[1], self.source.idf)

    def facts(self) -> dict[str, Any]:
        """For the result's attributes."""
        source = self.source
        about = {"rows": source.rows.shape[0], "features": source.rows.shape[1], "masked": self.preparation.masked}
        return about | {
            "id_column": source.id_name,
            "left_out": source.left_out,
            "stamp": self.files and self.files.stamp,
        }

    def notes(self) -> list[str]:
        rows, left_out = self.source.rows, self.source.left_out
        used = f": {listing(rows.features, 20)}" if rows.features and self.source.idf is None else ""
        kind = "features" if self.source.idf is None else "terms"
        notes = [*self.source.notes, f"Using {rows.shape[0]:,} rows of {rows.shape[1]:,} {kind}{used}."]
        reasons = [f"{name or 'the unnamed column'} ({reason})" for name, reason in left_out.items()]
        return notes + [f"Left out: {listing(reasons, 20)}."] * bool(reasons)

    def given_centers(self, config: Config) -> Floats | None:
        if self.earlier:
            return self.earlier.outcome.centers
        return None if config.model.init in (*SEEDINGS, PREVIOUS) else table_of_centers(config, self.features)

    def with_statistics(self, unprepared: Dataset) -> "Loaded":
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
        if getattr(settings, key) not in (getattr(stored.input, key), None, ()):
            raise InputError(
                f"input.{key} differs from that of the result whose centres this run starts from. "
                "Restore it, or seed afresh with model.init: k-means||."
            )


def load(config: Config, files: Files | None, request: Request, earlier: Model | None) -> Loaded:
    settings, preparation = config.input, Preparation(config.input.missing, config.input.scale)
    if earlier:
        _require_same_columns(settings, config.model, earlier)
        if earlier.features.idf is not None and settings.text_column is None:
            settings = settings.model_copy(update={"text_column": earlier.settings.input.text_column})
        request = replace(request, settings=settings, fitted=earlier.features)
        if earlier.preparation.scale == settings.scale:
            preparation = replace(earlier.preparation, missing=settings.missing)
    source = open_source(files, request)
    if earlier and source.rows.shape[1] != earlier.features.width:
        raise InputError(
            f"The input has {source.rows.shape[1]} features, but the model has {earlier.features.width}. "
            "Give rows like those it was fitted on."
        )
    if files and not files.root.local and files.format == "npy":
        source = replace(source, rows=replace(source.rows, remote=True))
    return Loaded(files, source, replace(preparation, masked=source.grid is not None), earlier)
