"""Turns audio columns into ragged rows, on threads that share each batch's files."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from spark_tensor._audio import _libraries
from spark_tensor._audio._program import AudioProgram
from spark_tensor._order import _shuffle
from spark_tensor._tensor import _ragged
from spark_tensor._tensor._arrays import Array, signature
from spark_tensor._tensor._columns import Tensors
from spark_tensor._tensor._errors import BadRows, TensorError

# The rows that a thread takes at once.
_SHARE = 4


class AudioBatcher:
    def __init__(
        self,
        programs: Mapping[str, AudioProgram],
        threads: int,
        check_size: Callable[[int, int], None],
    ) -> None:
        """`check_size` gets a batch's rows and bytes."""
        self.programs, self._check_size = programs, check_size
        decodes = any(each.sample_rate for each in programs.values())
        self._file: Any = _libraries.audio_file() if decodes else None
        self._pool = ThreadPoolExecutor(threads, "spark-tensor-audio")

    def batch(self, name: str, rows: Sequence[Any], seeds: Array) -> Tensors:
        """Takes files or arrays of samples, and returns what the steps keep of each, unpadded."""
        program = self.programs[name]
        uniforms = _shuffle.uniforms(seeds, 1)[:, 0].tolist()
        clips: dict[int, Any] = {}
        spans = [(0, 0)] * len(rows)
        failures: dict[int, Exception] = {}

        def on_threads(work: Callable[[int], None]) -> None:
            def share(first: int) -> None:
                for i in range(first, min(first + _SHARE, len(rows))):
                    try:
                        work(i)
                    except TensorError as refusal:
                        failures[i] = TensorError(f'Column "{name}": {refusal}')
                        failures[i].__cause__ = refusal.__cause__

            list(self._pool.map(share, range(0, len(rows), _SHARE)))

        def measure(i: int) -> None:
            if rows[i] is None:
                raise TensorError("The audio is null. Filter it out.")
            rate = program.sample_rate
            clips[i] = self._file(rows[i], rate) if rate else _Samples(rows[i])
            spans[i] = program.span(clips[i].length, uniforms[i])

        def read(i: int) -> None:
            if i in clips:
                clips[i].read(spans[i][0], values[offsets[i] : offsets[i + 1]])

        on_threads(measure)
        lengths = [end - start for start, end in spans]
        self._check_size(len(rows), 4 * sum(lengths))
        values, offsets = np.empty(sum(lengths), np.float32), _ragged.offsets_of(lengths)
        on_threads(read)
        if failures:
            raise BadRows(failures)
        return Tensors("ragged", _ragged.trusted(values, offsets, np.diff(offsets)[:, None]))

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


class _Samples:
    """A clip that is decoded already."""

    def __init__(self, samples: Array) -> None:
        if samples.dtype != np.float32 or samples.ndim != 1:
            raise TensorError(
                f"A clip is {signature(samples.dtype, samples.shape)}. Audio steps take files as "
                "binary, or mono samples as float32 with one axis. Convert it."
            )
        self._samples, self.length = samples, len(samples)

    def read(self, start: int, out: Array) -> None:
        out[:] = self._samples[start : start + len(out)]
