"""Reads the name of the device that a model runs on."""

import re
from typing import NamedTuple

from spark_tensor._tensor._errors import TensorError

_NAME = re.compile(r"auto|cpu|(cuda|gpu)(?::(\d{1,4}))?")


class Device(NamedTuple):
    kind: str
    """One of auto, cpu and cuda."""
    number: int | None


def parse(name: str) -> Device:
    found = _NAME.fullmatch(name.strip().lower())
    if found is None:
        raise TensorError(f'Unknown device "{name}". Use auto, cpu, cuda, or one such as cuda:1.')
    return Device("cuda" if found[1] else found[0], int(found[2]) if found[2] else None)
