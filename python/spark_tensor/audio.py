"""Audio steps, for a loader's `audio` option.

A list has `Decode` if the column holds files, and then at most one crop. Its result is mono float32.
With a crop, the column comes as `Padded`, whose `lengths` count the real samples. With none, it
comes as a `Ragged`.
"""

from dataclasses import dataclass

from spark_tensor._tensor import _numbers

__all__ = ["Crop", "Decode", "RandomCrop", "Step"]


class Step:
    """The base class of all audio steps."""

    def _positive(self, name: str) -> None:
        value = _numbers.length(f"{type(self).__name__}'s {name}", getattr(self, name), 1)
        object.__setattr__(self, name, value)


@dataclass(frozen=True)
class Decode(Step):
    """Decodes WAV, FLAC, MP3 or Ogg, averages the channels, and resamples to `sample_rate`, in Hz."""

    sample_rate: int

    def __post_init__(self) -> None:
        self._positive("sample_rate")


@dataclass(frozen=True)
class Crop(Step):
    """Takes the first `length` samples. A shorter clip is padded with zeros."""

    length: int

    def __post_init__(self) -> None:
        self._positive("length")


@dataclass(frozen=True)
class RandomCrop(Step):
    """Takes `length` samples from a random place. A shorter clip is padded with zeros.

    The place depends on the loader's seed, the epoch and the row.
    """

    length: int

    def __post_init__(self) -> None:
        self._positive("length")
