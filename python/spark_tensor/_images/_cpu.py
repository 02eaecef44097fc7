"""Takes one row through its steps, with libraries that release the GIL."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import cykooz_resizer as resizer
import numpy as np

from spark_tensor._images import _geometry
from spark_tensor._images._files import MAX_PIXELS, ImageFile
from spark_tensor._images._geometry import Stage
from spark_tensor._images._program import ImageProgram
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

_PIXELS = [resizer.PixelType[name] for name in ("U8", "U8x2", "U8x3", "U8x4")]
_FILTERS = {"bilinear": resizer.FilterType.bilinear, "bicubic": resizer.FilterType.catmull_rom}
_THREAD = threading.local()
# Takes a stage's cut of an image, and gives its window of the resized cut.
_Resize: TypeAlias = Callable[[Array, Stage], Array]


def pixels(
    program: ImageProgram,
    row: Any,
    uniforms: Sequence[float],
    resize: _Resize | None = None,
    for_writing: bool = False,
) -> Array:
    """Returns uint8 of [height, width, channels], in any strides. `resize` replaces our resizer.

    RGB that is only `for_writing` by `write` may have a fourth byte, to resize and split it faster.
    """
    may_pad = for_writing and not program.channels_last
    image, flips = unflipped(program, program.geometry, row, uniforms, resize, may_pad)
    return image[:, ::-1] if flips else image


def unflipped(
    program: ImageProgram,
    geometry: Sequence[Any],
    row: Any,
    uniforms: Sequence[float],
    resize: _Resize | None = None,
    may_pad: bool = False,
) -> tuple[Array, bool]:
    """Returns a row after the resizes and crops of `geometry`, and whether it is to be flipped."""
    if isinstance(row, memoryview):
        file = ImageFile(row, program.decode, may_pad)
        (first, *rest), flips = _geometry.plan(geometry, *file.size, uniforms)
        gap = program.decode.reducing_gap if program.decode.mode == "rgb" else None
        reduction = first.reduction(gap)
        image = file.pixels(reduction, first.needed)
        if reduction > 1 and image.shape[:2] != file.size:
            first = first.reduced(file.size, image.shape[:2])
    else:
        image = _image(row, program.channels)
        (first, *rest), flips = _geometry.plan(geometry, image.shape[0], image.shape[1], uniforms)
    for stage in (first, *rest):
        image = _staged(image, stage, resize or _resized)
    return image, flips


def write(program: ImageProgram, image: Array, out: Array, affine: tuple[Array, Array]) -> None:
    """Lays pixels out in `out`, and normalizes them unless that is uint8."""
    laid = out if out.dtype == np.uint8 else np.empty(out.shape, np.uint8)
    if image.shape[2] > program.channels:
        _split_padded(image, laid.reshape(3, -1))
    elif not program.channels_last:
        np.copyto(laid, image.transpose(2, 0, 1))
    elif image.strides[1] == image.shape[2]:
        np.copyto(laid, image)
    else:  # NumPy would make a call for each pixel.
        for channel in range(image.shape[2]):
            laid[..., channel] = image[..., channel]
    if laid is not out:
        scale, shift = affine
        wide = np.multiply(laid, scale, out if out.dtype == np.float32 else None)
        np.add(wide, shift, wide)
        if wide is not out:
            out[...] = wide


def _split_padded(image: Array, planes: Array) -> None:
    """A channel is the low byte of a word that starts at it, and NumPy narrows words with SIMD."""
    flat = np.ascontiguousarray(image.view("<u4")).reshape(-1).view(np.uint8)
    # The last pixel's words would end outside the image.
    words: Array = np.ndarray((3, planes.shape[1] - 1), "<u4", flat, strides=(1, 4))
    np.copyto(planes[:, :-1], words, "unsafe")
    planes[:, -1] = flat[-4:-1]


def _image(row: Array | None, channels: int) -> Array:
    if row is None:
        raise TensorError("It is null. Filter such rows out.")
    image = row[..., None] if row.ndim == 2 else row
    if image.dtype != np.uint8 or image.shape[2:] != (channels,) or not image.size:
        raise TensorError(
            f"A row is {_arrays.signature(row.dtype, row.shape)}. Give image files as binary, or "
            f"uint8[height,width,{channels}]; the mode of Decode tells the channels."
        )
    return image


def _staged(image: Array, stage: Stage, resize: _Resize) -> Array:
    cut: Array = stage.cut.of(image)
    if not stage.resizes:
        return np.asarray(stage.window.of(cut))
    height, width = stage.window[2:]
    if height * width > MAX_PIXELS:
        raise TensorError(
            f"It would be resized to {height} by {width}, which is too large. Crop it first."
        )
    if stage.method == "nearest":
        rows, columns = nearest(stage)
        return cut.take(rows, 0).take(columns, 1)
    return resize(cut, stage)


def _resized(cut: Array, stage: Stage) -> Array:
    top, left, height, width = stage.window
    if not hasattr(_THREAD, "resizer"):
        _THREAD.resizer = resizer.Resizer()
    options = _options(stage.method)
    if (height, width) != stage.size:
        down, across = cut.shape[0] / stage.size[0], cut.shape[1] / stage.size[1]
        x, y = left * across, top * down
        # Rounding must not take the box past the edge.
        wide = min(width * across, cut.shape[1] - x - 1e-9)
        high = min(height * down, cut.shape[0] - y - 1e-9)
        options = options.copy()
        options.crop_box = resizer.CropBox(x, y, wide, high)
    kind = _PIXELS[cut.shape[2] - 1]
    source = resizer.ImageData(cut.shape[1], cut.shape[0], kind, _packed(cut).tobytes())
    result = resizer.ImageData(width, height, kind)
    _THREAD.resizer.resize(source, result, options)
    return np.frombuffer(result.get_buffer(), np.uint8).reshape(height, width, -1)


def nearest(stage: Stage) -> list[Array]:
    """Returns the rows and the columns of the cut that the window has."""
    return [
        ((np.arange(start, start + length) + 0.5) * own / size).astype(np.int64)
        for start, length, own, size in zip(
            stage.window[:2], stage.window[2:], stage.cut[2:], stage.size, strict=True
        )
    ]


def _packed(image: Array) -> Array:
    """Returns an image with packed pixels. `tobytes` is slow on others, and holds the GIL."""
    if image.strides[1] == image.shape[2]:
        return image
    return np.stack([image[..., channel] for channel in range(image.shape[2])], -1)


@functools.cache
def _options(method: str) -> Any:
    return resizer.ResizeOptions(resizer.ResizeAlg.convolution(_FILTERS[method]), use_alpha=False)
