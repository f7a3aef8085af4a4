"""What results of earlier formats lack, worked out from what they have."""

from typing import Any

from kflock.config import InputSettings
from kflock.sources.names import Columns
from kflock.sources.reading import THE_DOCUMENTS, THE_WEIGHT, Dialect, Reading


def reading_of_format_1(settings: InputSettings, described: dict[str, Any], feature_names: Any) -> Reading:
    """Works out the reading from format 1's settings, features' names and `input` attribute.

    That names a column by its position alone where the input has no header, and says nothing of units, or of a dialect
    that was detected.
    """
    left_out: dict[str, str] = described["left_out"]
    is_documents = THE_DOCUMENTS in left_out.values()
    named = not all(map(str.isdigit, left_out)) if is_documents else feature_names is not None
    id_column = described["id_column"]
    columns = None
    features = tuple(feature_names.tolist()) if named and not is_documents else None
    if not named and left_out:
        left_out = {f"x{position}": reason for position, reason in left_out.items()}
        id_column = id_column and f"x{id_column}"
        every = Columns("The fitted input", len(left_out) + (0 if is_documents else described["features"]))
        columns = tuple(every.all_names())
        asked = [every.name(every.find(column, "input.columns")) for column in settings.columns or ()]
        features = tuple(name for name in asked or columns if name not in left_out)
    uses = {reason: name for name, reason in left_out.items()}
    return Reading(
        table=bool(left_out),
        named=named,
        columns=columns,
        features=features,
        id_column=id_column,
        weight_column=uses.get(THE_WEIGHT),
        text_column=uses.get(THE_DOCUMENTS),
        left_out=left_out,
        dialect=Dialect(settings.encoding, settings.delimiter, settings.decimal, irregular=True),
    )
