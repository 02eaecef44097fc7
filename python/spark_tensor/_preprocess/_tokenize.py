"""The step that turns text into token ids. It holds its whole tokenizer, as data."""

import array
import base64
import functools
import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._preprocess import _encode, _step
from spark_tensor._preprocess._step import ColumnType, OneInput
from spark_tensor._tensor import _extras, _ragged
from spark_tensor._tensor._columns import Column, Plain, Tensors
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import TensorSpec

IDS = TensorSpec("ragged", np.int32, [None])
# The library's result takes about 100 bytes for each token, so it gets only this much text at once.
_GROUP_CHARACTERS = 1 << 17


@dataclass(frozen=True)
class Tokenize(OneInput):
    """Tokenizes a column of strings. A null stays null.

    Args:
        tokenizer: A `tokenizer.json` with no truncation or padding, as `packed` returns it.
        special_tokens: Whether the tokenizer adds its own tokens around a text.
        max_length: The most ids in a row, with those tokens; 0 for no limit.
        truncate_left: Whether a longer text loses its start, and not its end.
    """

    NAME = "tokenize"
    tokenizer: str = field(repr=False)
    special_tokens: bool
    max_length: int
    truncate_left: bool

    def __post_init__(self) -> None:
        if self.max_length < 0:
            raise TensorError(f"The maximum length is {self.max_length}. Give one above 0.")

    def result(self, *types: ColumnType) -> ColumnType:
        require_text(self.input, types[0])
        return IDS

    def compute(self, *columns: Column) -> Column:
        found = encoded(loaded(self.tokenizer), self.texts(columns[0]), self.special_tokens)
        return column_of(None if each is None else self._truncated(each) for each in found)

    def texts(self, column: Column) -> list[str | None]:
        return texts_of(self.input, column)

    def room(self, added: int) -> int:
        """Returns how many of a text's own tokens fit in a row, beside the `added` ones."""
        if self.max_length <= added:
            raise TensorError(
                f"A row may have {self.max_length} ids, and the tokenizer adds {added} of its own. "
                "Allow more."
            )
        return self.max_length - added

    def _truncated(self, encoding: Any) -> list[int]:
        ids: list[int] = encoding.ids
        if not 0 < self.max_length < len(ids):
            return ids
        start, end = own_tokens(encoding)
        room = self.room(len(ids) - (end - start))
        if self.truncate_left:
            return ids[:start] + ids[end - room :]
        return ids[: start + room] + ids[end:]


def require_text(name: str, kind: ColumnType) -> None:
    if isinstance(kind, TensorSpec) or not (_encode.is_text(kind) or pa.types.is_null(kind)):
        raise TensorError(
            f'Column "{name}" holds {kind}, and a tokenizer takes text. Give strings.'
        )


def texts_of(name: str, column: Column) -> list[str | None]:
    column = Plain(_encode.decoded(column.array)) if isinstance(column, Plain) else column
    require_text(name, _step.type_of(column))
    assert isinstance(column, Plain)
    try:
        return column.values()
    except UnicodeDecodeError:
        # Spark's strings may hold any bytes. The JVM and `collect` read the invalid ones as U+FFFD.
        stored = column.array.cast(pa.large_binary()).to_pylist()
        return [None if each is None else each.decode(errors="replace") for each in stored]


def own_tokens(encoding: Any) -> tuple[int, int]:
    """Returns where a text's own tokens start and end, between those that the tokenizer adds."""
    added = encoding.special_tokens_mask
    return (added.index(0), len(added) - added[::-1].index(0)) if 0 in added else (0, 0)


def encoded(
    tokenizer: Any, texts: Sequence[str | None], special_tokens: bool, offsets: bool = False
) -> Iterator[Any]:
    """Gives the library's `Encoding` of each text, and None for a null."""
    encode = tokenizer.encode_batch if offsets else tokenizer.encode_batch_fast
    start = size = 0
    for end, text in enumerate(texts, 1):
        size += len(text or "")
        if size >= _GROUP_CHARACTERS or end == len(texts):
            group, start, size = texts[start:end], end, 0
            real = [each for each in group if each is not None]
            found = iter(encode(real, add_special_tokens=special_tokens))
            yield from (None if each is None else next(found) for each in group)


def column_of(rows: Iterable[list[int] | None]) -> Tensors:
    values, lengths = array.array("i"), []
    for row in rows:
        values.fromlist(row or [])
        lengths.append(-1 if row is None else len(row))
    shapes = np.array(lengths, np.int64)
    offsets = _ragged.offsets_of(np.maximum(shapes, 0))
    return Tensors("ragged", _ragged.trusted(np.array(values, np.int32), offsets, shapes[:, None]))


def packed(definition: str) -> str:
    """Returns a `tokenizer.json` in zlib and Base64, since Java's JSON parser limits a string."""
    return base64.b64encode(zlib.compress(definition.encode(), 1)).decode()


def unpacked(tokenizer: str) -> str:
    return zlib.decompress(base64.b64decode(tokenizer)).decode()


@functools.lru_cache(8)
def loaded(tokenizer: str) -> Any:
    """Returns the library's `Tokenizer`, which threads may share and none may change."""
    # Spark gives a task's share of the cores there, and the library would take them all.
    if threads := os.getenv("OMP_NUM_THREADS"):
        os.environ.setdefault("RAYON_NUM_THREADS", threads)
    kind = library("tokenizers").Tokenizer
    try:
        return kind.from_str(unpacked(tokenizer))
    except Exception as failure:  # The library raises no narrower class.
        raise TensorError(
            f"The stored tokenizer cannot be read: {failure}. Upgrade tokenizers, or save it again."
        ) from failure


def library(name: str) -> Any:
    remedy = "Install spark-tensor[text], on the executors too."
    return _extras.imported(name, "Tokenizing", remedy)
