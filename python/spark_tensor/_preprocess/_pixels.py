"""Runs a model's image steps with the JVM's arithmetic, so that both languages give the same values.

A loader's resizer is quicker, and its results differ by a level or two.
"""

import functools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from PIL import Image

from spark_tensor._images import _cpu, _geometry
from spark_tensor._images._geometry import Stage
from spark_tensor._images._program import ImageProgram
from spark_tensor._preprocess import _numeric, _step
from spark_tensor._tensor import _columns, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column, Stacked, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError

# By the number of channels. In these modes, Pillow does not multiply colours by their alpha.
_MODES = {1: "L", 2: "La", 3: "RGB", 4: "CMYK"}
_FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}
# Pillow is exact only for a whole axis. One that would get longer than this is resized in part.
_LONGEST_AXIS = 16_384
_CHUNK = 1 << 16


def prepared(name: str, column: Column, program: ImageProgram, size: tuple[int, int]) -> Column:
    """Returns the rows' images, all of this size. A null row stays null."""
    if (cropped := _cropped(column, program)) is not None:
        return Stacked(_finished(cropped, program))
    pixels = np.empty((_columns.length(column), *size, program.channels), np.uint8)
    real, count = np.zeros(len(pixels), bool), 0
    failures: dict[int, Exception] = {}
    for number, row in enumerate(_rows(name, column, program)):
        if row is None:
            continue
        try:
            pixels[count] = _cpu.pixels(program, row, (), _resized)
            real[number], count = True, count + 1
        except TensorError as refusal:
            failures[number] = TensorError(f'Column "{name}": {refusal}')
            failures[number].__cause__ = refusal.__cause__
    if failures:
        raise BadRows(failures)
    done = _finished(pixels[:count], program)
    if real.all():
        return Stacked(done)
    shapes = np.where(real[:, None], np.array(done.shape[1:], np.int64), -1)
    offsets = _ragged.offsets_of(real * math.prod(done.shape[1:]))
    return Tensors("fixed", _ragged.trusted(done.reshape(-1), offsets, shapes), done.shape[1:])


def _cropped(column: Column, program: ImageProgram) -> Array | None:
    """Returns a view of all rows at once, if they are images of one size that need no resizing."""
    if not isinstance(column, Stacked) or column.dense.dtype != np.uint8:
        return None
    dense = column.dense[..., None] if column.dense.ndim == 3 else column.dense
    if dense.shape[3:] != (program.channels,) or not dense.size:
        return None
    try:
        stages = _geometry.plan(program.geometry, dense.shape[1], dense.shape[2], ()).stages
    except TensorError:  # Each row gets this error for itself.
        return None
    if any(stage.resizes for stage in stages):
        return None
    across = np.moveaxis(dense, 0, 2)
    for stage in stages:
        across = stage.window.of(stage.cut.of(across))
    return np.moveaxis(across, 2, 0)


def _rows(name: str, column: Column, program: ImageProgram) -> Iterator[Any]:
    if isinstance(column, Tensors):
        return iter(column.dense if isinstance(column, Stacked) else column.rows)
    array = column.array
    if array.null_count == len(array):
        return iter([None] * len(array))
    if array.type not in (pa.binary(), pa.large_binary()):
        raise TensorError(
            f'Column "{name}" holds {_step.type_of(column)}. Give image files as binary, or '
            f"uint8[height,width,{program.channels}]; the mode or the mean tells the channels."
        )
    return (memoryview(each.as_buffer()).cast("B") if each.is_valid else None for each in array)


def _resized(cut: Array, stage: Stage) -> Array:
    """Resizes across and then down, rounding after each, and keeps only the stage's window."""
    channels, method = cut.shape[2], _FILTERS[stage.method]
    image = Image.frombytes(_MODES[channels], cut.shape[1::-1], np.ascontiguousarray(cut).data)
    for axis, start, kept in (
        (0, stage.window.left, stage.window.width),
        (1, stage.window.top, stage.window.height),
    ):
        size, box = list(image.size), [0.0, 0.0, *image.size]
        whole, own = stage.size[1 - axis], size[axis]
        if whole > _LONGEST_AXIS and whole != own:
            box[axis], box[axis + 2] = start * own / whole, (start + kept) * own / whole
            whole, start = kept, 0
        size[axis] = whole
        image = image.resize((size[0], size[1]), method, (box[0], box[1], box[2], box[3]))
        if kept != whole:
            window = [0, 0, *size]
            window[axis], window[axis + 2] = start, start + kept
            image = image.crop((window[0], window[1], window[2], window[3]))
    return np.frombuffer(image.tobytes(), np.uint8).reshape(*stage.window[2:], channels)


def _finished(pixels: Array, program: ImageProgram) -> Array:
    """Lays out [rows, height, width, channels], and looks up each level's float."""
    if program.dtype == np.uint8:
        return np.ascontiguousarray(pixels if program.channels_last else np.moveaxis(pixels, 3, 1))
    out = np.empty((len(pixels), *program.shape(*pixels.shape[1:3])), program.dtype)
    planes = np.moveaxis(out, 3, 1) if program.channels_last else out
    rows = max(1, _CHUNK // math.prod(pixels.shape[1:3]))
    for start in range(0, len(pixels), rows):
        part = slice(start, start + rows)
        for channel, levels in enumerate(_levels(program)):
            levels.take(pixels[part, ..., channel], out=planes[part, channel], mode="wrap")
    return out


@functools.lru_cache(16)
def _levels(program: ImageProgram) -> Array:
    """Returns the float that each level becomes, for each channel."""
    levels = np.tile(np.arange(256) / 255, (program.channels, 1))
    if program.normalize:
        mean, std = (
            np.reshape(n, (-1, 1)) for n in (program.normalize.mean, program.normalize.std)
        )
        levels = (levels - mean) / std
    return _numeric.cast(levels.astype(np.float32), program.dtype)
