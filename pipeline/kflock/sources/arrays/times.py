"""Times along a cube's dimension: decoding them, and matching those of another year or day to a model's."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np

_TIME = re.compile(r"\d{4}-\d\d-\d\d(?:T\d\d:\d\d:\d\d)?")
_SECOND = np.timedelta64(1, "s")


def as_text(values: Any, attributes: Mapping[str, Any]) -> list[str] | None:
    """A coordinate as ISO times, or as dates if all are at midnight. None if it holds no times."""
    units = str(attributes.get("units", ""))
    times = None
    if values.dtype.kind == "M":
        times = np.datetime_as_string(values, "s").tolist()
    elif values.dtype.kind in "iuf" and " since " in units and np.isfinite(values).all():
        import cftime

        if units.startswith("nanoseconds"):  # which xarray writes, and cftime does not know
            values = values // 1000
            units = units.replace("nano", "micro", 1)
        # Months have a length only in the calendar that makes them all alike.
        calendar = "360_day" if units.startswith("month") else str(attributes.get("calendar", "standard"))
        with suppress(ValueError, OverflowError):  # the unit or the calendar is unknown
            times = [time.isoformat(timespec="seconds") for time in cftime.num2date(values, units, calendar)]
    if times and all(time.endswith("T00:00:00") for time in times):
        return [time.partition("T")[0] for time in times]
    return times


def _months(times: Sequence[str]) -> list[Hashable]:
    return [time[5:7] for time in times]


def _days_and_hours(times: Sequence[str]) -> list[Hashable]:
    return [time[5:] for time in times]


def _months_of_each_year(times: Sequence[str]) -> list[Hashable]:
    first_year = int(min(times)[:4])
    return [(int(time[:4]) - first_year, time[5:7]) for time in times]


def _steps_from_the_first(times: Sequence[str]) -> list[Hashable]:
    try:
        moments = np.array(times, "datetime64[s]")
    except ValueError:  # a calendar with 30 February
        return list(times)
    return list((moments - moments.min()) / _SECOND)


# The first of these that tells a model's times apart, and finds each of them among the new ones, matches the two.
_KEYS: tuple[Callable[[Sequence[str]], list[Hashable]], ...] = (_months, _days_and_hours, _months_of_each_year)


def matched(times: list[str], fitted_names: Sequence[str]) -> list[str]:
    """Returns, for each time, the one in a model's feature names at the same point of the year, or else itself."""
    fitted = list(dict.fromkeys(found[0] for name in fitted_names if (found := _TIME.search(name))))
    if set(fitted) <= set(times):
        return times
    # A window as long as the model's, such as another week, is matched step by step. Other months are other seasons.
    is_window = len(times) == len(fitted) and len(set(_months(fitted))) < len(fitted)
    for key in (*_KEYS, _steps_from_the_first) if is_window else _KEYS:
        by_key = dict(zip(key(fitted), fitted, strict=True))
        keys = key(times)
        if len(by_key) == len(fitted) and len(set(keys)) == len(keys) and by_key.keys() <= set(keys):
            return [by_key.get(each, time) for each, time in zip(keys, times, strict=True)]
    return times
