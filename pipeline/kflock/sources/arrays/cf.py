"""Stored values as the CF conventions mean them: those that are missing become NaN, and the others are unpacked."""

import functools
import re
from typing import Any

import numpy as np

from kflock.sources.arrays.stored import StoredArray
from kflock.sources.preprocessing.codes import float_type, is_one_of, number_codes, refuse_undeclared_codes
from kflock.sources.reading import MissingValues

# In lower case. Raster tools have names of their own for the fill value.
_FILLS = ("_fillvalue", "missing_value", "nodata", "nodatavals", "nodata_value", "fill_value", "fillvalue")
_LIMITS = ("valid_range", "valid_min", "valid_max")
PACKING = ("scale_factor", "add_offset", "_Unsigned")
_NUMBER = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?")


def needs_decoding(array: StoredArray) -> bool:
    """Says whether an array declares fill values, limits or packing."""
    known = {name.lower() for name in (*_FILLS, *_LIMITS, *PACKING)}
    return array.fill is not None or any(name.lower() in known for name in array.attributes)


def _numbers(attribute: Any) -> list[Any]:
    """The numbers in an attribute, which may be one, a list, or text."""
    if isinstance(attribute, str | bytes):
        return [float(number) for number in _NUMBER.findall(str(attribute))]
    return [each for each in np.ravel(np.array(attribute, object)) if isinstance(each, int | float | np.number)]


def unpack(attributes: dict[str, Any], stored: Any) -> Any:
    """Applies the scale factor, the offset and the sign that an array's attributes give."""
    packing = {name: attributes[name] for name in PACKING if name in attributes}
    if not packing:
        return stored
    import xarray as xr

    dims = [f"axis_{axis}" for axis in range(stored.ndim)]
    return xr.decode_cf(xr.Dataset({"values": (dims, stored, packing)}))["values"].to_numpy()


def _valid_range(attributes: dict[str, Any]) -> tuple[Any, Any]:
    both = _numbers(attributes.get("valid_range"))
    if len(both) == 2:
        return both[0], both[1]
    lowest, highest = (_numbers(attributes.get(name)) for name in ("valid_min", "valid_max"))
    return lowest[0] if lowest else None, highest[0] if highest else None


def _limits_are_unpacked(limits: list[Any], attributes: dict[str, Any], dtype: Any) -> bool:
    """By the conventions they are packed, but older files give them as floats in the data's own units."""
    if (
        dtype.kind not in "iu"
        or "scale_factor" not in attributes
        or not all(isinstance(each, float | np.floating) for each in limits)
    ):
        return False
    ends = unpack(attributes, np.array([np.iinfo(dtype).min, np.iinfo(dtype).max], dtype))
    return bool(ends.min() <= np.mean(limits) <= ends.max())


def _decode(attributes: dict[str, Any], fills: list[Any], doubts_codes: bool, stored: Any) -> Any:
    values = unpack(attributes, stored)
    missing = is_one_of(stored, fills)
    lowest, highest = _valid_range(attributes)
    limits = [limit for limit in (lowest, highest) if limit is not None]
    compared = values if limits and _limits_are_unpacked(limits, attributes, stored.dtype) else stored
    if str(attributes.get("_Unsigned")).lower() == "true" and compared.dtype.kind == "i":
        compared = compared.astype(f"u{compared.dtype.itemsize}")
        missing |= is_one_of(compared, fills)
        lowest, highest = (
            None if each is None else int(each) % 256**compared.dtype.itemsize for each in (lowest, highest)
        )
    as_stored = compared.dtype.type if compared.dtype.kind == "f" else float  # so that 0.1 is within a limit of 0.1
    if lowest is not None:
        missing |= compared < as_stored(lowest)
    if highest is not None:
        missing |= compared > as_stored(highest)
    if doubts_codes and values is not stored:  # once unpacked, a code would pass for a value
        refuse_undeclared_codes(["the packed values"], stored[~missing][:, None])
    return np.where(missing, np.nan, values.astype(float_type(values.dtype), copy=False))


def decoded(values: Any, array: StoredArray, missing_values: MissingValues | None = ()) -> Any:
    """Decodes a Dask array of an array's stored values. The declared `missing_values` count for those too."""
    if not needs_decoding(array):
        return values
    fills = [*number_codes(missing_values), *_numbers(array.fill)]
    for name, attribute in array.attributes.items():
        if name.lower() in _FILLS:
            fills += _numbers(attribute)
    decode = functools.partial(_decode, array.attributes, fills, missing_values is None)
    return values.map_blocks(decode, meta=decode(np.zeros((0,) * values.ndim, values.dtype)))
