"""Checks of the numbers and flags that users give as options."""

import operator
from typing import Any

import numpy as np

from spark_tensor._tensor._errors import TensorError


def at_least(name: str, value: Any, lowest: int) -> int:
    highest = 2**63 - 1 if name.endswith(("bytes", "seed", "rows", "version")) else 2**31 - 1
    try:
        number = None if isinstance(value, bool | np.bool_) else operator.index(value)
    except TypeError:
        number = None
    if number is None or not lowest <= number <= highest:
        raise TensorError(f"{name} is {value!r}. Give a whole number from {lowest} to {highest}.")
    return number


def flag(name: str, value: Any) -> bool:
    if not isinstance(value, int | np.bool_ | np.integer) or value not in (0, 1):
        raise TensorError(f"{name} is {value!r}. Give True or False.")
    return bool(value)


def length(name: str, value: Any, lowest: int = 0) -> int:
    """Checks as `at_least` does, but also takes a float with no fraction, as from a division."""
    whole = isinstance(value, float | np.floating) and float(value).is_integer()
    return at_least(name, int(value) if whole else value, lowest)
