"""Text as Java writes it, where the two languages must store the same characters."""

import json
import re
from decimal import Decimal
from typing import Any

import numpy as np

_CONTROL = re.compile(r"\\(?:u00([01][a-f])|.)")


def of_double(value: float) -> str:
    """Returns a finite number as Java's `Double.toString` does."""
    text = repr(value)
    if value == 0 or 1e-3 <= abs(value) < 1e7:
        return text
    exact = Decimal(text)
    digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
    return f"{'-' * (value < 0)}{digits[0]}.{digits[1:] or 0}E{exact.adjusted()}"


def of_json(value: Any) -> str:
    """Returns lists and dicts as Jackson writes them."""
    if isinstance(value, float):
        return of_double(value)
    if isinstance(value, dict):
        return "{" + ",".join(f'"{key}":{of_json(each)}' for key, each in value.items()) + "}"
    if isinstance(value, list) and not all(isinstance(each, str) for each in value):
        return "[" + ",".join(map(of_json, value)) + "]"
    text = json.dumps(value, ensure_ascii=False, separators=(",", ":"))
    return _CONTROL.sub(lambda found: f"\\u00{found[1].upper()}" if found[1] else found[0], text)


def units(text: str) -> bytes:
    """Returns the UTF-16 code units, in whose order Java sorts strings."""
    return text.encode("utf-16-be", "surrogatepass")


def hash_code(text: str) -> int:
    """Returns Java's `String.hashCode`."""
    last_first = np.frombuffer(units(text), ">u2")[::-1]
    powers = np.full(len(last_first), 31, np.uint32)
    powers[:1] = 1
    total = (powers.cumprod(dtype=np.uint32) * last_first).sum(dtype=np.uint32)
    return int(total.astype(np.int32))
