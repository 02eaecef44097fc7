"""A list of image steps that has been checked as a whole."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from spark_tensor import images
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

_CHANNELS = {"rgb": 3, "rgba": 4, "gray": 1, "gray_alpha": 2, "index": 1}
# By the names under which they are stored.
_GEOMETRY_STEPS = {
    images.Resize: "resize",
    images.CenterCrop: "centerCrop",
    images.RandomCrop: "randomCrop",
    images.RandomResizedCrop: "randomResizedCrop",
    images.RandomFlip: "randomFlip",
}


@dataclass(frozen=True)
class ImageProgram:
    """`geometry` has the steps that resize, crop and flip.

    `functions` has the user's, each with the number of those that come before it.
    """

    decode: images.Decode
    geometry: tuple[Any, ...]
    normalize: images.Normalize | None
    dtype: _arrays.DType
    channels_last: bool
    functions: tuple[tuple[int, images.Lambda], ...] = ()

    @staticmethod
    def of(steps: Any) -> "ImageProgram":
        if not isinstance(steps, list | tuple):
            raise TensorError(
                f"Its image steps are {steps!r}. Give a list of those in spark_tensor.images, and "
                "of your own functions."
            )
        rest: list[Any] = list(map(images._as_step, steps))

        def end(kind: type, at: int) -> Any:
            return rest.pop(at) if rest and isinstance(rest[at], kind) else None

        decode, output = end(images.Decode, 0) or images.Decode(), end(images.Output, -1)
        normalize = end(images.Normalize, -1)
        output = output or end(images.Output, -1) or images.Output()
        geometry: list[Any] = []
        functions = []
        for step in rest:
            if isinstance(step, images.Lambda):
                functions.append((len(geometry), step))
            elif type(step) in _GEOMETRY_STEPS:
                geometry.append(step)
            else:
                raise TensorError(
                    f"{step} is out of place. Give one Decode first, then resizes, crops, flips and "
                    "functions, then one Normalize and one Output. A function of the normalized "
                    "image goes into a transform."
                )
        dtype = _arrays.dtype_of(output.dtype or ("float32" if normalize else "uint8"))
        program = ImageProgram(
            decode, tuple(geometry), normalize, dtype, output.layout == "hwc", tuple(functions)
        )
        if normalize and dtype == np.uint8:
            raise TensorError("uint8 cannot hold what Normalize gives. Give Output a float dtype.")
        if normalize and not {len(normalize.mean), len(normalize.std)} <= {1, program.channels}:
            raise TensorError(
                f"{normalize} does not fit the {program.channels} channels of the mode "
                f"{decode.mode}. Give a value for each, or Decode another mode."
            )
        if decode.mode == "index" and any(
            getattr(s, "method", "nearest") != "nearest" for s in rest
        ):
            raise TensorError('Indices have no values between them. Resize with method="nearest".')
        return program

    @property
    def channels(self) -> int:
        return _CHANNELS[self.decode.mode]

    def shape(self, height: int, width: int) -> tuple[int, int, int]:
        return (
            (height, width, self.channels) if self.channels_last else (self.channels, height, width)
        )

    def affine(self, width: int = 1) -> tuple[Array, Array]:
        """Returns the factor and the addend that turn a pixel into a float, ready to broadcast.

        With the channels last, they span a row of that `width`, or NumPy would make a call for each pixel.
        """
        repeats = (width if self.channels_last else 1, 1)
        mean, std = (np.tile(np.reshape(m, self.shape(1, 1)), repeats) for m in self._moments())
        return (1 / (255 * std)).astype(np.float32), (-mean / std).astype(np.float32)

    def stored(self) -> dict[str, Any]:
        """Returns the JSON that Java's ImageProgram reads. It has no random function."""
        for _, step in self.functions:
            if not step.random:
                raise TensorError(
                    f"An ImagePreparer is stored as data, and cannot hold {step}. Call that function "
                    "in a BatchMapper, between an ImagePreparer for the steps before it and one for "
                    "those after."
                )
        geometry = [
            {"move": _GEOMETRY_STEPS[type(each)], **dataclasses.asdict(each)}
            for each in self.geometry
        ]
        mean, std = self._moments()
        return {
            "mode": self.decode.mode.upper(),
            "upright": self.decode.upright,
            "reducingGap": float(self.decode.reducing_gap or 0),
            "moves": [
                m | {"method": m["method"].upper()} if "method" in m else m for m in geometry
            ],
            "mean": mean if self.normalize else [],
            "std": std if self.normalize else [],
            "dtype": self.dtype.name.upper(),
            "channelsLast": self.channels_last,
        }

    def _moments(self) -> list[list[float]]:
        given = (self.normalize.mean, self.normalize.std) if self.normalize else (0.0, 1.0)
        return [np.broadcast_to(each, self.channels).tolist() for each in given]
