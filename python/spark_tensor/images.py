"""Image steps, for a loader's `images` option and for `ml.ImagePreparer`.

A list has any `Decode` first, then resizes, crops, flips and functions of your own, and then any
`Normalize` and `Output`. Its result is uint8 of [channels, height, width], unless a step says
otherwise. Random steps draw from the loader's seed, the epoch and the row.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

import numpy as np

from spark_tensor._tensor import _arrays, _numbers
from spark_tensor._tensor._errors import TensorError

__all__ = [
    "CenterCrop",
    "Decode",
    "Lambda",
    "Normalize",
    "Output",
    "RandomCrop",
    "RandomFlip",
    "RandomResizedCrop",
    "Resize",
    "Step",
    "without_random",
]

_Size: TypeAlias = int | Sequence[int]
_Method: TypeAlias = Literal["bilinear", "bicubic", "nearest"]
_METHODS = ("bilinear", "bicubic", "nearest")
# What to use for those of torchvision's transforms that prediction must not leave out.
_OURS_FOR_TORCHVISION = {
    **{n: f"images.{n}" for n in ("Resize", "CenterCrop", "RandomCrop", "RandomResizedCrop")},
    **dict.fromkeys(("Normalize", "ToTensor"), "images.Normalize, which divides by 255 too"),
    **dict.fromkeys(("ConvertImageDtype", "PILToTensor", "ToDtype", "ToImage"), "images.Output"),
    "Grayscale": 'images.Decode("gray")',
}


class Step:
    """The base class of all image steps."""

    def _set(self, **checked: Any) -> None:
        for name, value in checked.items():
            object.__setattr__(self, name, value)

    def _choice(self, name: str, *choices: str) -> None:
        if getattr(self, name) not in choices:
            raise TensorError(f"{self} has an unknown {name}. Use one of {list(choices)}.")

    def _lengths(self, size: _Size) -> tuple[int, ...]:
        lengths = np.ravel(np.array(size, object)).tolist()
        if len(lengths) not in (1, 2):
            raise TensorError(f"{self} has no size. Give one length, or a height and a width.")
        return tuple(_numbers.length(f"The size of {type(self).__name__}", n, 1) for n in lengths)

    def _both(self, size: _Size) -> tuple[int, ...]:
        return (self._lengths(size) * 2)[:2]

    def _floats(self, given: Any) -> tuple[float, ...]:
        try:
            numbers = tuple(np.ravel(np.asarray(given, float)).tolist())
        except (TypeError, ValueError, OverflowError):
            numbers = ()
        if not numbers or not all(map(math.isfinite, numbers)):
            raise TensorError(f"{self} has {given!r}. Give finite numbers.")
        return numbers


@dataclass(frozen=True)
class Decode(Step):
    """Chooses how files are decoded. It comes first, and may be left out.

    Args:
        mode: The channels of the result. "index" gives a palette's indices, for masks of class ids.
        upright: Whether to apply the EXIF orientation. Pillow's `open` does not.
        reducing_gap: Decodes a JPEG at 1/2, 1/4 or 1/8 of its size, as long as that leaves this
            many times the lengths that it is then resized to. By default it is decoded in full.
    """

    mode: Literal["rgb", "rgba", "gray", "gray_alpha", "index"] = "rgb"
    upright: bool = True
    reducing_gap: float | None = None

    def __post_init__(self) -> None:
        self._choice("mode", "rgb", "rgba", "gray", "gray_alpha", "index")
        self._set(upright=_numbers.flag("Decode's upright", self.upright))
        if self.reducing_gap is not None and not self._floats(self.reducing_gap)[0] >= 1:
            raise TensorError(f"{self} would lose detail. Give a reducing_gap of 1 or more.")


@dataclass(frozen=True)
class Resize(Step):
    """Resizes, with antialiasing.

    Args:
        size: A height and a width; or the length of the shorter side, which keeps the proportions.
        method: "bilinear", "bicubic" or "nearest".
    """

    size: _Size
    method: _Method = "bilinear"

    def __post_init__(self) -> None:
        self._set(size=self._lengths(self.size))
        self._choice("method", *_METHODS)


@dataclass(frozen=True)
class CenterCrop(Step):
    """Crops the centre to `size`: one length, or a height and a width. A smaller image fails."""

    size: _Size

    def __post_init__(self) -> None:
        self._set(size=self._both(self.size))


@dataclass(frozen=True)
class RandomCrop(Step):
    """Crops a random part to `size`: one length, or a height and a width. A smaller image fails."""

    size: _Size

    def __post_init__(self) -> None:
        self._set(size=self._both(self.size))


@dataclass(frozen=True)
class RandomResizedCrop(Step):
    """Crops a random part and resizes it, with torchvision's distribution.

    Args:
        size: The result's height and width, or one length for both.
        scale: The least and the greatest share of the image's area to crop.
        ratio: The least and the greatest width over height of the crop.
        method: "bilinear", "bicubic" or "nearest".
    """

    size: _Size
    scale: Sequence[float] = (0.08, 1.0)
    ratio: Sequence[float] = (3 / 4, 4 / 3)
    method: _Method = "bilinear"

    def __post_init__(self) -> None:
        self._set(size=self._both(self.size))
        self._set(scale=self._floats(self.scale), ratio=self._floats(self.ratio))
        self._choice("method", *_METHODS)
        if not all(len(r) == 2 and 0 < r[0] <= r[1] for r in (self.scale, self.ratio)):
            raise TensorError(f"{self} has no range. Give the least and the most, above 0.")


@dataclass(frozen=True)
class RandomFlip(Step):
    """Swaps left and right with the probability `p`, after any resizes and crops."""

    p: float = 0.5

    def __post_init__(self) -> None:
        self._set(p=self._floats(self.p)[0])
        if not 0 <= self.p <= 1:
            raise TensorError(f"{self} has no probability. Give one from 0 to 1.")


@dataclass(frozen=True)
class Lambda(Step):
    """Calls a function of yours on each image. A bare function among the steps stands for this.

    It runs in a separate process, whose random generators are seeded before each call. It returns
    uint8 with the channels that it got, in any of the three forms below. Where earlier steps have
    fixed the height and width, it keeps those, unless a later step fixes them again.

    Args:
        fn: The function, or a transform of torchvision's. It may change the image that it gets.
        takes: The form of that image: "pillow"; "numpy", for uint8 of [height, width, channels]; or
            "torch", for uint8 of [channels, height, width]. The default is "torch" for a torch
            module or a transform of torchvision's, and otherwise "pillow".
        random: Whether it augments, so that `without_random` and `ml.ImagePreparer` leave it out.
    """

    fn: Callable[[Any], Any]
    takes: Literal["pillow", "numpy", "torch"] | None = None
    random: bool = True

    def __post_init__(self) -> None:
        if not callable(self.fn) or isinstance(self.fn, type):
            raise TensorError(
                f"{self.fn!r} is no image step. Give an instance of one in spark_tensor.images, or "
                "a function of an image."
            )
        if self.takes is None:
            self._set(takes="torch" if _is_from(self.fn, "torch", "torchvision") else "pillow")
        self._choice("takes", "pillow", "numpy", "torch")
        self._set(random=_numbers.flag("Lambda's random", self.random))


@dataclass(frozen=True)
class Normalize(Step):
    """Computes `(x / 255 - mean) / std`. Both `mean` and `std` are a number, or one for each channel."""

    mean: float | Sequence[float]
    std: float | Sequence[float]

    def __post_init__(self) -> None:
        self._set(mean=self._floats(self.mean), std=self._floats(self.std))
        if np.min(self.std) <= 0:
            raise TensorError(f"{self} cannot divide. Give a std above 0.")


@dataclass(frozen=True)
class Output(Step):
    """Chooses the form of the result.

    Args:
        dtype: uint8, float32, float16 or bfloat16. Floats are divided by 255. The default is uint8,
            or float32 after `Normalize`.
        layout: "chw" for channels first, or "hwc" for channels last.
    """

    dtype: Any = None
    layout: Literal["chw", "hwc"] = "chw"

    def __post_init__(self) -> None:
        self._choice("layout", "chw", "hwc")
        if self.dtype is not None:
            self._set(dtype=_arrays.dtype_of(self.dtype).name)
            self._choice("dtype", "uint8", "float16", "bfloat16", "float32")


def without_random(steps: Sequence[Step | Callable[[Any], Any]]) -> list[Step]:
    """Returns `steps` with nothing random in them, for validation and serving.

    A flip goes, as does a function unless its `Lambda` has `random=False`. A random crop becomes the
    centre. `RandomResizedCrop(224)` becomes `Resize(256)` and `CenterCrop(224)`: the resize is to
    8/7 of the crop's longer side.
    """
    fixed: list[Step] = []
    for step in map(_as_step, steps):
        if isinstance(step, RandomResizedCrop):
            fixed += [Resize(int(np.max(step.size)) * 8 // 7, step.method), CenterCrop(step.size)]
        elif not (isinstance(step, RandomFlip) or (isinstance(step, Lambda) and step.random)):
            fixed.append(CenterCrop(step.size) if isinstance(step, RandomCrop) else step)
    return fixed


def _as_step(given: Any) -> Step:
    """Wraps a bare function in a `Lambda`."""
    if isinstance(given, Step):
        return given
    _refuse_fixed_transform(given)
    return Lambda(given)


def _refuse_fixed_transform(given: Any) -> None:
    if not _is_from(given, "torch", "torchvision"):
        return
    name = type(given).__name__
    # A crop with padding only shifts an image, as in the usual recipe for CIFAR.
    shifts = name == "RandomCrop" and getattr(given, "padding", None)
    if name in _OURS_FOR_TORCHVISION and _is_from(given, "torchvision") and not shifts:
        raise TensorError(
            f"torchvision's {name} would count as random, and be left out of validation and "
            f"prediction. Use {_OURS_FOR_TORCHVISION[name]}; or wrap the transform in images.Lambda."
        )
    held = given if name == "Sequential" else ()
    for inner in given.transforms if name == "Compose" else held:
        _refuse_fixed_transform(inner)


def _is_from(value: Any, *packages: str) -> bool:
    return any(kind.__module__.partition(".")[0] in packages for kind in type(value).__mro__)
