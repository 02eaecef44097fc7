"""Turns rows of audio files into rows of samples, by one route in every kind of session."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from pyspark.sql import DataFrame
from pyspark.sql.types import LongType, StructField, StructType

from spark_tensor._audio import _libraries
from spark_tensor._spark import _collector, _session, _writer
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged
from spark_tensor._tensor._spec import TensorSpec

# Samples take up to a hundred times their file's bytes, so a batch ends by its results.
_BATCH_SAMPLES = 1 << 21
# A cell, and the batch around it, must stay under 2 GiB.
_MOST_SAMPLES = 500_000_000


class _Clip(NamedTuple):
    row: int
    start: int | None
    samples: Array | None


@dataclass(frozen=True)
class AudioDecoder:
    """Takes the arguments of `read_audio`."""

    sample_rate: int
    chunk_length: int | None
    on_error: str

    def decoded(self, files: DataFrame) -> DataFrame:
        _session.require(files.sparkSession)
        carried = [field for field in files.schema if field.name != "audio"]
        starts = [StructField("chunk_start", LongType())] if self.chunk_length else []
        samples = TensorSpec("ragged", np.float32, (None,)).field("audio")
        writer = _writer.CellWriter(StructType([*carried, samples, *starts]), "the schema has")

        def encoded(batch: pa.RecordBatch, clips: list[_Clip]) -> pa.RecordBatch:
            rows, firsts, arrays = zip(*clips, strict=True)
            columns: dict[str, Column] = {
                field.name: Plain(batch.column(field.name).take(list(rows))) for field in carried
            }
            columns["audio"] = Tensors("ragged", Ragged.from_rows(arrays, np.float32))
            columns |= {field.name: Plain(pa.array(firsts, pa.int64())) for field in starts}
            return writer.encode(writer.checked(columns))

        def run(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
            _collector.freeze_between_tasks()
            for batch in batches:
                yield from (encoded(batch, clips) for clips in _batched(self._clips(batch)))

        return writer.wrap(files.mapInArrow(run, writer.stored))

    def _clips(self, batch: pa.RecordBatch) -> Iterator[_Clip]:
        audio_file = _libraries.audio_file()
        for row, contents in enumerate(batch.column("audio")):
            # All chunks are decoded before any is given, so a bad file leaves no rows.
            clips = []
            try:
                file = audio_file(memoryview(contents.as_buffer()), self.sample_rate)
                step = min(file.length, self.chunk_length or file.length)
                for start in range(0, file.length if step <= _MOST_SAMPLES else 0, step):
                    file.read(start, samples := np.empty(min(step, file.length - start), "float32"))
                    clips.append(_Clip(row, start, samples))
            except TensorError as refusal:
                problem = f"File {batch.column('path')[row].as_py()}: {refusal}"
                if self.on_error == "raise":
                    raise TensorError(f'{problem} Or give on_error="skip".') from refusal.__cause__
                warnings.warn(problem, stacklevel=1)
                yield from [_Clip(row, None, None)] if self.on_error == "null" else []
                continue
            if not clips:
                raise TensorError(
                    f"File {batch.column('path')[row].as_py()}: It has {file.length} samples, and a "
                    f"row holds {_MOST_SAMPLES}. Give a chunk_length below that."
                )
            yield from clips


def _batched(clips: Iterable[_Clip]) -> Iterator[list[_Clip]]:
    held: list[_Clip] = []
    total = 0
    for clip in clips:
        held.append(clip)
        total += 0 if clip.samples is None else len(clip.samples)
        if total >= _BATCH_SAMPLES:
            yield held
            held, total = [], 0
    if held:
        yield held
