"""Where one image is cut, resized and flipped. Java's ImagePlan draws the same random numbers."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from spark_tensor import images
from spark_tensor._tensor._errors import TensorError

_TRIES = 10
_RANDOM_COUNTS = {
    images.RandomCrop: 2,
    images.RandomResizedCrop: 2 * _TRIES + 2,
    images.RandomFlip: 1,
}


class Box(NamedTuple):
    top: int
    left: int
    height: int
    width: int

    def of(self, image: Any) -> Any:
        return image[self.top : self.top + self.height, self.left : self.left + self.width]


class Stage(NamedTuple):
    """Takes the `cut` of an image, resizes that to `size`, and keeps the `window` of the result."""

    cut: Box
    size: tuple[int, int]
    method: str
    window: Box

    @property
    def resizes(self) -> bool:
        return self.size != self.cut[2:]

    @property
    def needed(self) -> Box:
        """The pixels of the image that the result depends on."""
        if self.resizes:
            return self.cut
        top, left, height, width = self.window
        return Box(self.cut.top + top, self.cut.left + left, height, width)

    def reduction(self, gap: float | None) -> int:
        """Returns by how much a JPEG may shrink as it is decoded."""
        if gap is None or self.method == "nearest":
            return 1
        room = min(self.cut.height / self.size[0], self.cut.width / self.size[1]) / gap
        return next(factor for factor in (8, 4, 2, 1) if factor <= max(1, room))

    def reduced(self, whole: tuple[int, int], smaller: tuple[int, int]) -> "Stage":
        """Returns the same for a smaller form of the image."""
        top, bottom = (
            _scaled(self.cut.top + n, smaller[0], whole[0]) for n in (0, self.cut.height)
        )
        left, right = (
            _scaled(self.cut.left + n, smaller[1], whole[1]) for n in (0, self.cut.width)
        )
        top, left = min(top, bottom - 1), min(left, right - 1)
        return self._replace(cut=Box(top, left, bottom - top, right - left))


class ImagePlan(NamedTuple):
    stages: list[Stage]
    flips: bool


def random_count(steps: Sequence[Any]) -> int:
    """Returns how many random numbers a row takes, whatever its size."""
    return sum(_RANDOM_COUNTS.get(type(step), 0) for step in steps)


def size(steps: Sequence[Any]) -> tuple[int, int] | None:
    """Returns the height and width of every result, or None if they depend on the image."""
    known: Any = None
    for step in steps:
        if len(getattr(step, "size", ())) == 2:
            known = step.size
        elif known and isinstance(step, images.Resize):
            known = _resized(known[0], known[1], step.size)
    return known and (known[0], known[1])


def plan(steps: Sequence[Any], height: int, width: int, uniforms: Sequence[float]) -> ImagePlan:
    whole, random = Box(0, 0, height, width), iter(uniforms)
    stages, flips = [Stage(whole, (height, width), "nearest", whole)], False
    for step in steps:
        kind, last = type(step), stages[-1]
        if kind is images.RandomFlip:
            flips ^= next(random) < step.p
            continue
        top, left, height, width = last.window
        box = (
            Box(0, 0, height, width)
            if kind is images.Resize
            else _crop(step, height, width, random)
        )
        window = Box(top + box.top, left + box.left, box.height, box.width)
        if kind is images.CenterCrop or kind is images.RandomCrop:
            stages[-1] = Stage(last.cut, last.size, last.method, window)
            continue
        wanted = _resized(box.height, box.width, step.size)
        if last.resizes:
            stages[-1], cut = last._replace(window=window), Box(0, 0, box.height, box.width)
        else:
            stages.pop()
            cut = Box(last.cut.top + window.top, last.cut.left + window.left, *window[2:])
        stages.append(Stage(cut, wanted, step.method, Box(0, 0, *wanted)))
    return ImagePlan(stages, flips)


def _resized(height: int, width: int, lengths: Any) -> tuple[int, int]:
    if len(lengths) == 2:
        return lengths[0], lengths[1]
    shorter = min(height, width)
    return height * lengths[0] // shorter, width * lengths[0] // shorter


def _crop(step: Any, height: int, width: int, random: Iterator[float]) -> Box:
    if type(step) is images.RandomResizedCrop:
        return _area(step, height, width, [next(random) for _ in range(_RANDOM_COUNTS[type(step)])])
    down, across = height - step.size[0], width - step.size[1]
    if down < 0 or across < 0:
        raise TensorError(
            f"An image of {height} by {width} is smaller than the crop of {step.size[0]} by "
            f"{step.size[1]}. Resize it first."
        )
    if isinstance(step, images.CenterCrop):
        return Box(round(down / 2), round(across / 2), height - down, width - across)
    return Box(int(next(random) * (down + 1)), int(next(random) * (across + 1)), *step.size)


def _area(step: images.RandomResizedCrop, height: int, width: int, drawn: list[float]) -> Box:
    """Draws a crop as torchvision does: the first of ten tries that fits, or else the centre."""
    (least, most), (narrowest, widest) = step.scale, step.ratio
    for at in range(0, 2 * _TRIES, 2):
        area = height * width * (least + drawn[at] * (most - least))
        ratio = narrowest * (widest / narrowest) ** drawn[at + 1]
        high, wide = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
        if 0 < high <= height and 0 < wide <= width:
            top, left = drawn[-2] * (height - high + 1), drawn[-1] * (width - wide + 1)
            return Box(int(top), int(left), high, wide)
    high = max(1, min(height, round(width / narrowest)))
    wide = max(1, min(width, round(height * widest)))
    return Box((height - high) // 2, (width - wide) // 2, high, wide)


def _scaled(position: int, smaller: int, whole: int) -> int:
    return (2 * position * smaller + whole) // (2 * whole)
