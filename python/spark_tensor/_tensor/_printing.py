"""Prints a tensor on one short line, as Java's Printer does."""

from typing import Any

import numpy as np

from spark_tensor._tensor._arrays import Array, signature

_PRINT_ALL_UP_TO = 16
_EDGE = 2
_MAX_CHARS = 160


def one_line(array: Array) -> str:
    """Gives the dtype, the shape and the values, without the middle of long axes."""
    text = f"{signature(array.dtype, array.shape)} "
    return _appended(text, array, array.size > _PRINT_ALL_UP_TO) if array.size else f"{text}[]"


def _appended(text: str, array: Any, shorten: bool) -> str:
    if array.ndim == 0:
        return text + _number(array[()])
    text, i = f"{text}[", 0
    while i < len(array):
        text += ", " if i else ""
        if shorten and i and len(text) > _MAX_CHARS:
            return f"{text}...]"
        if shorten and i == _EDGE and len(array) > 2 * _EDGE:
            text, i = f"{text}..., ", len(array) - _EDGE
        text, i = _appended(text, array[i, ...], shorten), i + 1
    return f"{text}]"


def _number(value: Any) -> str:
    if value.dtype.kind in "biu":
        return str(value).lower()
    value = value if value.dtype == np.float64 else np.float32(value)
    if not np.isfinite(value):
        return "NaN" if np.isnan(value) else "Infinity" if value > 0 else "-Infinity"
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return np.format_float_positional(value, trim="0")
    return np.format_float_scientific(value, trim="0", exp_digits=1).upper().replace("+", "")
