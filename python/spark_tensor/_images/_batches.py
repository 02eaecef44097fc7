"""Turns image columns into batches, on threads that share each batch's rows."""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeAlias

import numpy as np

from spark_tensor._block._scattered import fresh
from spark_tensor._images import _cpu, _geometry
from spark_tensor._images._program import ImageProgram
from spark_tensor._order import _shuffle
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import BadRows, TensorError

# The rows that a thread takes at once.
_SHARE = 8
# Takes a column's name, some of its rows and their seeds. Gives each one's pixels, or its failure.
InProcess: TypeAlias = Callable[[str, list[Any], Array], Sequence[Array | Exception]]


class ImageBatcher:
    def __init__(
        self,
        programs: Mapping[str, ImageProgram],
        threads: int,
        gpu: Any,
        check_size: Callable[[int, int], None],
        in_process: InProcess | None = None,
    ) -> None:
        """JPEGs are decoded on `gpu`, unless that is None. `check_size` gets a batch's rows and bytes.

        `in_process` runs the steps that have a function of the user's.
        """
        self._in_process = in_process
        self.programs, self._gpu, self._check_size = programs, gpu, check_size
        self._pool = ThreadPoolExecutor(threads, "spark-tensor-images")
        self._sizes = {name: _geometry.size(each.geometry) for name, each in programs.items()}
        self._finishers: dict[str, Callable[[Any], Any]] = {}

    def pixel_bytes(self, name: str, rows: int) -> int | None:
        """Returns the bytes of a batch as uint8, if they are known and it is made on the host."""
        elements = self._elements(name, rows)
        return elements if self._gpu is None else None

    def _elements(self, name: str, rows: int) -> int | None:
        """Returns the elements of a batch, if the images' size is known, and refuses too many."""
        program, size = self.programs[name], self._sizes[name]
        if not size:
            return None
        elements = rows * math.prod(program.shape(*size))
        self._check_size(rows, elements * program.dtype.itemsize)
        return elements

    def batch(
        self, name: str, rows: Sequence[Any], seeds: Array, raw: bool, out: Array | None = None
    ) -> Any:
        """Returns the rows' images, in the bytes `out` if given. `raw` ones are uint8, for `finish`."""
        program = self.programs[name]
        self._elements(name, len(rows))
        if self._gpu is None:
            return self._on_threads(name, dict(enumerate(rows)), seeds, raw, out)
        import torch
        from spark_tensor._images import _gpu

        with _gpu.own_stream(self._gpu):
            done = _gpu.decoded(program, rows, _uniforms(program, seeds), self._gpu)
        for i, image in done.items():
            self._hold_to_size(name, image.shape[:2])
            done[i] = image if program.channels_last else image.permute(2, 0, 1)
        self._elements(name, len(rows))
        left = {i: row for i, row in enumerate(rows) if i not in done}
        rest = self._on_threads(name, left, seeds, True, None) if left else None
        with _gpu.own_stream(self._gpu):
            if rest is not None:
                done |= zip(left, torch.from_numpy(rest).to(self._gpu), strict=True)
            return torch.stack([done[i] for i in range(len(rows))]).contiguous()

    def finish(self, columns: dict[str, Any], names: Sequence[str]) -> dict[str, Any]:
        """Casts and normalizes raw images on the device that they have reached."""
        from spark_tensor._images import _gpu

        for name in names:
            if self.programs[name].dtype != np.uint8:
                if name not in self._finishers:
                    self._finishers[name] = _gpu.finisher(self.programs[name], columns[name].device)
                columns[name] = self._finishers[name](columns[name])
        return columns

    def blank(self, batch: dict[str, Any]) -> dict[str, Any]:
        """Gives the raw images of a batch with no rows the dtype that `finish` would."""
        for name, program in self.programs.items():
            if getattr(batch[name], "ndim", 0) >= 4 and str(batch[name].dtype).endswith("uint8"):
                batch[name] = np.empty(batch[name].shape, program.dtype)
        return batch

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)

    def _on_threads(
        self, name: str, rows: dict[int, Any], seeds: Array, raw: bool, out: Array | None
    ) -> Array:
        program, numbers = self.programs[name], list(rows)
        failures: dict[int, Exception] = {}

        uniforms = _uniforms(program, seeds)

        def pixels(share: list[int]) -> Iterator[Array | None]:
            results: Iterable[Array | Exception]
            if program.functions:
                assert self._in_process is not None
                results = self._in_process(name, [rows[i] for i in share], seeds[share])
            else:
                results = (_tried(program, rows[i], uniforms[i]) for i in share)
            for i, result in zip(share, results, strict=True):
                if isinstance(result, TensorError):
                    failures[i] = TensorError(f'Column "{name}": {result}')
                    failures[i].__cause__ = result.__cause__
                elif isinstance(result, Exception):
                    failures[i] = result
                yield None if isinstance(result, Exception) else result

        size = self._sizes[name] or next(
            (image.shape[:2] for i in numbers for image in pixels([i]) if image is not None), None
        )
        if size is None:
            raise BadRows(failures)
        self._hold_to_size(name, size)
        self._elements(name, len(rows))
        dtype, shape = np.dtype(np.uint8) if raw else program.dtype, program.shape(*size)
        out = fresh(len(rows) * math.prod(shape) * dtype.itemsize) if out is None else out
        result, affine = out.view(dtype).reshape(len(rows), *shape), program.affine(size[1])

        def work(start: int) -> None:
            for place, image in enumerate(pixels(numbers[start : start + _SHARE]), start):
                if image is not None:
                    self._hold_to_size(name, image.shape[:2])
                    _cpu.write(program, image, result[place], affine)

        shares = [self._pool.submit(work, start) for start in range(0, len(rows), _SHARE)]
        # Each time that this thread wakes, it takes the GIL from one that decodes.
        for share in shares[-1:]:
            share.exception()
        for share in shares:
            share.result()
        if failures:
            raise BadRows(failures)
        return result

    def _hold_to_size(self, name: str, size: Any) -> None:
        known = self._sizes[name] = self._sizes[name] or tuple(size)
        if known != size:
            raise TensorError(
                f"It has images of {known[0]} by {known[1]} and of {size[0]} by {size[1]}. "
                "End its steps with a crop, or a Resize to a height and a width."
            )


def _uniforms(program: ImageProgram, seeds: Array) -> list[list[float]]:
    drawn: list[list[float]] = _shuffle.uniforms(
        seeds, _geometry.random_count(program.geometry)
    ).tolist()
    return drawn


def _tried(program: ImageProgram, row: Any, uniforms: list[float]) -> Array | Exception:
    try:
        return _cpu.pixels(program, row, uniforms, for_writing=True)
    except TensorError as refusal:
        return refusal
