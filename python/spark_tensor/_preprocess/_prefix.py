"""The step that puts an embedding model's prompt before each text."""

from dataclasses import dataclass

import pyarrow as pa

from spark_tensor._preprocess import _tokenize
from spark_tensor._preprocess._step import ColumnType, OneInput
from spark_tensor._tensor._columns import Column, Plain


@dataclass(frozen=True)
class Prefix(OneInput):
    """Puts `text` before each string. A null stays null."""

    NAME = "prefix"
    text: str

    def result(self, *types: ColumnType) -> ColumnType:
        _tokenize.require_text(self.input, types[0])
        return pa.string()

    def compute(self, *columns: Column) -> Column:
        texts = _tokenize.texts_of(self.input, columns[0])
        joined = [None if each is None else self.text + each for each in texts]
        return Plain(pa.array(joined, pa.string()))
