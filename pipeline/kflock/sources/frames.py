"""What the estimator takes from the frames and texts that users hold in memory."""

from typing import Any

from kflock.arrays import is_sparse
from kflock.config import InputSettings
from kflock.errors import InputError
from kflock.sources.names import Finder
from kflock.sources.source import Fitted, Request


def plain_rows(data: Any) -> Any:
    """A column of embeddings becomes rows, and a column of dates is refused by name."""
    if hasattr(data, "iloc") and data.ndim == 1:
        return data.to_list() if data.dtype == object else data
    for name, dtype in data.dtypes.items() if hasattr(data, "iloc") else ():
        if dtype.kind in "mM":
            raise InputError(f"Column {name!r} holds {dtype}, not numbers. Select the numeric columns.")
    return data


def select_features(data: Any, fitted: Fitted, settings: InputSettings) -> Any:
    """A frame's columns are matched by name, and documents become rows. Anything else is taken as it is."""
    if hasattr(data, "columns") and fitted.names:
        finder = Finder([str(name) for name in data.columns], True, "The frame", Request(settings, fitted=fitted))
        if fitted.idf is not None:
            data = data[data.columns[finder.setting("text_column")]]
        elif any(isinstance(name, str) for name in data.columns):
            data = data[[data.columns[place] for place in finder.asked() or ()]]
            if data.shape[1] == 1 < fitted.width:  # a column of lists
                return data[data.columns[0]].to_list()
            return data.rename(columns={name: place for place, name in enumerate(data.columns)})
    if fitted.idf is not None and not is_sparse(data):
        from kflock.sources.documents import weigh_documents

        return weigh_documents([data] if isinstance(data, str) else data, fitted)
    return data
