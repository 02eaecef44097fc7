"""The step of the image preparer, and its stored forms."""

import dataclasses
from dataclasses import dataclass
from typing import Any, Literal

from spark_tensor import images
from spark_tensor._images import _geometry
from spark_tensor._images._program import ImageProgram
from spark_tensor._preprocess import _json
from spark_tensor._preprocess._step import ColumnType, OneInput
from spark_tensor._tensor._arrays import DType
from spark_tensor._tensor._columns import Column
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec

_MODES: tuple[Any, ...] = ("gray", "gray_alpha", "rgb", "rgba")
_MOVES = {
    kind.__name__[0].lower() + kind.__name__[1:]: kind
    for kind in (
        *(images.Resize, images.CenterCrop, images.RandomCrop),
        *(images.RandomResizedCrop, images.RandomFlip),
    )
}


@dataclass(frozen=True)
class RunImageSteps(OneInput):
    """Applies image steps to a column, with the random ones replaced or left out."""

    NAME = "imageSteps"
    steps: ImageProgram

    def __post_init__(self) -> None:
        fixed = tuple(images.without_random(self.steps.geometry))
        object.__setattr__(self, "steps", dataclasses.replace(self.steps, geometry=fixed))
        self._size()

    def result(self, *types: ColumnType) -> ColumnType:
        return TensorSpec("fixed", self.steps.dtype, self.steps.shape(*self._size()))

    def compute(self, *columns: Column) -> Column:
        # Only a model with images pays for importing the libraries that decode them.
        from spark_tensor._preprocess import _pixels

        return _pixels.prepared(self.input, columns[0], self.steps, self._size())

    def _size(self) -> tuple[int, int]:
        if (size := _geometry.size(self.steps.geometry)) is None:
            raise TensorError(
                "These steps give images no one size. End them with a crop, or a resize to a height "
                "and a width."
            )
        return size


@dataclass(frozen=True)
class ImageParams:
    """The params of an `ImagePreparer` that was given no image steps, and the earlier step "image".

    They stand for a resize, a centre crop and a normalization to float32.

    Args:
        resize: Nothing, the shorter side, or the height and width.
        crop: Nothing, or the height and width.
        mean: One for each channel, which also tells their number.
    """

    input: str
    output: str
    resize: tuple[int, ...]
    method: Literal["BILINEAR", "BICUBIC", "NEAREST"]
    crop: tuple[int, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]

    def __post_init__(self) -> None:
        has_size = len(self.crop) == 2 or (len(self.resize) == 2 and not self.crop)
        if len(self.resize) > 2 or not has_size or min(*self.resize, *self.crop) < 1:
            raise TensorError(
                f"Resizing to {list(self.resize)} and cropping to {list(self.crop)} gives images no "
                "one size. Give a height and a width above 0 to either."
            )
        if not 1 <= len(self.mean) == len(self.std) <= 4 or not all(n > 0 for n in self.std):
            raise TensorError(
                f"The mean is {list(self.mean)} and the std {list(self.std)}. Give one of each for "
                "every channel, with a std above 0."
            )

    def to_step(self, upright: bool = True) -> RunImageSteps:
        method: Any = self.method.lower()
        steps = [
            images.Decode(_MODES[len(self.mean) - 1], upright),
            *([images.Resize(self.resize, method)] if self.resize else []),
            *([images.CenterCrop(self.crop)] if self.crop else []),
            images.Normalize(self.mean, self.std),
        ]
        return RunImageSteps(self.input, self.output, ImageProgram.of(steps))


@dataclass(frozen=True)
class _StoredProgram:
    mode: str
    upright: bool
    reducing_gap: float
    moves: tuple[images.Step, ...]
    mean: tuple[float, ...]
    std: tuple[float, ...]
    dtype: DType
    channels_last: bool


def program_of(stored: Any) -> ImageProgram:
    """Reads what `ImageProgram.stored` wrote."""
    own = _json.record(_StoredProgram, stored, {images.Step: _move_of})
    return ImageProgram.of(
        [
            images.Decode(own.mode.lower(), own.upright, own.reducing_gap or None),
            *own.moves,
            *([images.Normalize(own.mean, own.std)] if own.mean else []),
            images.Output(own.dtype, "hwc" if own.channels_last else "chw"),
        ]
    )


def _move_of(stored: Any) -> Any:
    fields = dict(stored)
    kind = _MOVES[fields.pop("move")]
    if fields.keys() != {each.name for each in dataclasses.fields(kind)}:
        raise ValueError(f"its {kind.__name__} has the fields {list(fields)}")
    return kind(**{key: own.lower() if key == "method" else own for key, own in fields.items()})
