"""Takes rows through steps that have functions of the user's, in a process that runs nothing else.

Such a function may draw from a global generator, which threads would share.
"""

import sys
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from PIL import Image

from spark_tensor import images
from spark_tensor._images import _cpu, _geometry
from spark_tensor._images._program import ImageProgram
from spark_tensor._ipc._pickling import Failure
from spark_tensor._order import _shuffle
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

# By the number of channels.
_MODES = {1: "L", 2: "LA", 3: "RGB", 4: "RGBA"}
# Takes a function's number in its column, a seed, and the call to make with the generators so seeded.
Seeded: TypeAlias = Callable[[int, int, Callable[[], Any]], Any]


def pixels(
    program: ImageProgram, rows: Sequence[Any], seeds: Array, seeded: Seeded
) -> list[Array | Failure]:
    """Returns each row as uint8 of [height, width, channels], or why it has failed.

    A wrong result is the function's fault and not the row's, so that is raised.
    """
    uniforms = _shuffle.uniforms(seeds, _geometry.random_count(program.geometry)).tolist()
    # These differ from the row's own seed, which a transform has.
    function_seeds = _shuffle.uniforms(~seeds, len(program.functions)) * 2.0**53
    return [
        _row(program, memoryview(row) if isinstance(row, bytes) else row, drawn, own, seeded)
        for row, drawn, own in zip(
            rows, uniforms, function_seeds.astype(np.int64).tolist(), strict=True
        )
    ]


def _row(
    program: ImageProgram, image: Any, uniforms: list[float], seeds: list[int], seeded: Seeded
) -> Array | Failure:
    steps, start, must_flip = program.geometry, 0, False
    for number, (end, step) in enumerate([*program.functions, (len(steps), None)]):
        try:
            drawn = uniforms[_geometry.random_count(steps[:start]) :]
            image, flips = _cpu.unflipped(program, steps[start:end], image, drawn)
            start, must_flip = end, must_flip != flips
            # A flip waits for the last crop, as in a column with no function, such as a mask.
            if must_flip and all(isinstance(each, images.RandomFlip) for each in steps[end:]):
                image, must_flip = image[:, ::-1], False
            if step is None:
                break
            returned = seeded(number, seeds[number], lambda: step.fn(_handed(image, step.takes)))  # noqa: B023
        except MemoryError:
            raise
        except Exception as error:  # noqa: BLE001 - the parent raises it, with the row's name
            return Failure.of(error, "An image step")
        before, image = image.shape[:2], _result(step, returned, program.channels)
        keeps_size = _geometry.size(steps[:end]) and not _geometry.size(steps[end:])
        if keeps_size and image.shape[:2] != before:
            raise TensorError(
                f"{_name(step)} made an image of {before[0]} by {before[1]} into one of "
                f"{image.shape[0]} by {image.shape[1]}. Keep the size, or add a crop, or a Resize to "
                "a height and a width, after it."
            )
    return np.ascontiguousarray(image)


def _handed(image: Array, form: str | None) -> Any:
    """Returns a copy, which the function may change."""
    if form == "torch":
        import torch

        return torch.from_numpy(image.transpose(2, 0, 1).copy())
    own = image.copy()
    return own if form == "numpy" else Image.fromarray(own[..., 0] if own.shape[2] == 1 else own)


def _result(step: images.Lambda, returned: Any, channels: int) -> Array:
    """Returns a copy as [height, width, channels], since the function may use its own again."""
    torch, image = sys.modules.get("torch"), None
    if isinstance(returned, Image.Image):
        found, wanted = (
            f"a Pillow image of the mode {returned.mode}",
            f"the mode {_MODES[channels]}",
        )
        image = np.asarray(returned) if returned.mode == _MODES[channels] else None
    elif isinstance(returned, np.ndarray):
        found = f"an array of {_arrays.signature(returned.dtype, returned.shape)}"
        wanted, image = f"uint8[height,width,{channels}]", returned
    elif torch and isinstance(returned, torch.Tensor):
        dtype = str(returned.dtype).removeprefix("torch.")
        found = f"a tensor of {dtype}[{','.join(map(str, returned.shape))}]"
        wanted = f"uint8[{channels},height,width]"
        if dtype == "uint8" and returned.ndim in (2, 3):
            image = returned.cpu().numpy()
            image = image.transpose(1, 2, 0) if image.ndim == 3 else image
    else:
        found = "None" if returned is None else f"a {type(returned).__name__}"
        wanted = "a Pillow image, a NumPy array or a torch tensor"
    if image is not None and image.dtype == np.uint8 and image.size:
        image = image[..., None] if image.ndim == 2 else image
        if image.shape[2:] == (channels,):
            return np.array(image, order="C")
    raise TensorError(
        f"{_name(step)} returned {found}. Return {wanted}, with levels from 0 to 255. Decode chooses "
        "the channels, and Normalize and Output make floats."
    )


def _name(step: images.Lambda) -> str:
    return f"The function {getattr(step.fn, '__name__', type(step.fn).__name__)}"
