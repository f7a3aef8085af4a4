"""The columns that the settings, or a stored model, ask for. Tables, arrays and frames all choose this way."""

from dataclasses import dataclass, replace

from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources.names import Columns, vector_of
from kflock.sources.reading import THE_DOCUMENTS, THE_ID, THE_WEIGHT
from kflock.sources.source import InputSchema, Request


@dataclass(frozen=True)
class Selection:
    """Positions of columns. None means that nobody said."""

    features: list[int] | None
    excluded: set[int]
    id: int | None = None
    weight: int | None = None
    text: int | None = None

    def reasons(self) -> dict[int, str]:
        """Why each column that has another use, or is excluded, is no feature."""
        reasons = dict.fromkeys(self.excluded, "excluded")
        for position, use in ((self.id, THE_ID), (self.weight, THE_WEIGHT), (self.text, THE_DOCUMENTS)):
            if position is not None:
                reasons[position] = use
        return reasons


def select(columns: Columns, request: Request, table: bool) -> Selection:
    """Finds the columns that are asked for."""
    if request.fitted:
        return _select_as_fitted(columns, request.settings, request.fitted, table)
    settings = request.settings

    def find(key: str) -> int | None:
        column = getattr(settings, key)
        return None if column is None else columns.find(column, f"input.{key}")

    excluded = {columns.find(column, "input.exclude") for column in settings.exclude}
    features = _named_in_settings(columns, settings, excluded)
    return Selection(features, excluded, find("id_column"), find("weight_column"), find("text_column"))


def find_features(columns: Columns, names: list[str]) -> list[int]:
    """The columns that hold a model's features. A vector's elements may lie in one column, or in one each."""
    positions = []
    for name in names:
        vector = vector_of(name) if columns.look_up(name) is None else None
        positions.append(columns.find(name if vector is None else vector, "the model"))
    return list(dict.fromkeys(positions))


def _named_in_settings(columns: Columns, settings: InputSettings, excluded: set[int]) -> list[int] | None:
    if not settings.columns:
        return None
    positions = [columns.find(column, "input.columns") for column in settings.columns]
    if len(set(positions)) < len(positions):
        raise InputError("input.columns names a column twice. Keep one.")
    return [position for position in positions if position not in excluded]


def _select_as_fitted(columns: Columns, settings: InputSettings, fitted: InputSchema, table: bool) -> Selection:
    """New rows need the model's features, but not the ids, weights and other columns that the fitted ones had."""
    earlier = fitted.reading
    is_laid_out_alike = earlier.table == table and len(earlier.columns or ()) == columns.width
    if not columns.names and is_laid_out_alike:
        columns = Columns(columns.what, columns.width, earlier.columns)
    has_only_features = columns.width == fitted.width and fitted.idf is None
    if has_only_features and not columns.names:
        return Selection(list(range(columns.width)), set())

    def look_up(column: int | str | None) -> int | None:
        return None if column is None or (has_only_features and isinstance(column, int)) else columns.look_up(column)

    excluded = {position for position in map(look_up, settings.exclude) if position is not None}
    id_column = earlier.id_column if settings.id_column is None and columns.names else settings.id_column
    others = Selection(None, excluded, look_up(id_column), look_up(settings.weight_column))
    if fitted.idf is not None:
        text_column = earlier.text_column if settings.text_column is None else settings.text_column
        return replace(others, text=0 if columns.width == 1 else columns.find(text_column or 0, "input.text_column"))
    if _has_fitted_names(columns, fitted):
        return replace(others, features=find_features(columns, fitted.feature_names))
    return others if has_only_features else replace(others, features=_named_in_settings(columns, settings, excluded))


def _has_fitted_names(columns: Columns, fitted: InputSchema) -> bool:
    """Whether to match by name. A model whose input named nothing still has names such as x3 for its columns."""
    if not columns.names:
        return False
    positional = fitted.reading.features
    return bool(fitted.names or (positional and all(columns.look_up(name) is not None for name in positional)))
