"""Cuts texts into overlapping runs of tokens, as Java's `TextChunker` does."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._preprocess import _tokenize
from spark_tensor._preprocess._tokenize import Tokenize
from spark_tensor._spark._passthrough import SOURCE_ROWS
from spark_tensor._tensor._columns import Column, Numbers, Plain

PLACES = ("chunk_index", "chunk_start", "chunk_end")


def chunked(step: Tokenize, overlap: int, columns: dict[str, Column]) -> dict[str, Column]:
    """Returns a row for each chunk of at most the step's length. A null gives one row of nulls."""
    texts = step.texts(columns[step.input])
    found = _tokenize.encoded(_tokenize.loaded(step.tokenizer), texts, step.special_tokens, True)
    rows: list[tuple[Any, ...]] = []
    for row, (text, encoding) in enumerate(zip(texts, found, strict=True)):
        if text is None:
            rows.append((row, None, None, None, None, None))
            continue
        for index, (ids, start, end) in enumerate(_chunks(step, overlap, encoding)):
            rows.append((row, text[start:end], ids, index, start, end))
    sources, parts, all_ids, *places = zip(*rows, strict=True)
    return {
        SOURCE_ROWS: Numbers(np.array(sources)),
        step.input: Plain(pa.array(parts, pa.string())),
        step.output: _tokenize.column_of(all_ids),
        **{n: Plain(pa.array(own, pa.int32())) for n, own in zip(PLACES, places, strict=True)},
    }


def _chunks(step: Tokenize, overlap: int, encoding: Any) -> Iterator[tuple[list[int], int, int]]:
    """Gives each chunk's ids, and where it starts and ends in code points."""
    ids, offsets = encoding.ids, encoding.offsets
    first, last = _tokenize.own_tokens(encoding)
    if first == last:
        yield ids, 0, 0
        return
    room = step.room(len(ids) - (last - first))
    for start in range(first, max(last - overlap, first + 1), room - overlap):
        end = min(start + room, last)
        yield ids[:first] + ids[start:end] + ids[last:], offsets[start][0], offsets[end - 1][1]
