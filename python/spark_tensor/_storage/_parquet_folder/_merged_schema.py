"""The columns of Parquet files that have no log, merged as Spark's `mergeSchema` does."""

import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

import pyarrow as pa

from spark_tensor._storage import _classes, _convert
from spark_tensor._storage._convert import ColumnDecoder
from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._parquet import _matching
from spark_tensor._storage._parquet._file_schema import FileSchema
from spark_tensor._storage._parquet._footers import TableFile
from spark_tensor._storage._parquet_folder import _merged_types
from spark_tensor._storage._parquet_folder._merged_types import Conflict, Typed
from spark_tensor._tensor import _lists
from spark_tensor._tensor._errors import TensorError, in_column
from spark_tensor._tensor._spec import TensorSpec

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class _Stored(NamedTuple):
    """A column in the files of one schema, of which `file` is the first."""

    file: str
    schema: FileSchema
    number: int

    @property
    def field(self) -> pa.Field:
        return self.schema.fields[self.number]


class MergedSchema:
    def __init__(self, folder: Folder, parts: Sequence[TableFile]) -> None:
        self._folder = folder
        self._files: dict[FileSchema, str] = {}
        for part in parts:
            self._files.setdefault(part.schema, part.file.name)
        self._columns = _merged_types.by_name(
            [(field.name, _Stored(file, schema, n)) for n, field in enumerate(schema.fields)]
            for schema, file in self._files.items()
        )
        # A name that the first file has twice stays twice, and is refused if it is read.
        first = dict.fromkeys(field.name for field in parts[0].schema.fields)
        self.names = [field.name for field in parts[0].schema.fields]
        self.names += [name for name in self._columns if name not in first]
        self.sources = dict(zip(self._columns, _matching.by_name(list(self._columns)), strict=True))
        self.stray_indexes = {
            name
            for name, stored in self._columns.items()
            if _PANDAS_INDEX.fullmatch(name) and len(stored) < len(self._files)
        }
        """The columns of pandas' index that only some files have."""

    def types(self) -> dict[str, pa.DataType]:
        """Returns each column's type, or its first file's if the files conflict."""
        types = {}
        for name, stored in self._columns.items():
            typed = [Typed(_convert.usual(each.field.type), None, each.file) for each in stored]
            try:
                types[name] = _merged_types.merged(typed).type
            except Conflict:
                types[name] = next(each.type for each in typed if each.type != pa.null())
        return types

    def require_common_column(self) -> None:
        common = None
        for schema, file in self._files.items():
            own = {field.name.lower() for field in schema.fields}
            if common is not None and not common & own:
                raise TensorError(
                    f"{file} in {self._folder.where} has no column that all files before it have, "
                    "so they are not one table. Choose the files with a glob or a list."
                )
            common = own if common is None else common & own

    def classes(self, names: Collection[str]) -> _classes.Classes:
        sources = (
            (each.file, {name: each.schema.classes[each.field.name]})
            for name in names
            for each in self._columns.get(name, ())
            if each.field.name in each.schema.classes
        )
        return _classes.agreed(self._folder.where, sources, names)

    def decoder(self, name: str) -> ColumnDecoder:
        """Returns what reads a column in all files."""
        found = [(each.file, self._decoder_in(each, name)) for each in self._columns[name]]
        found = [pair for pair in found if pair[1].type != pa.null()] or found
        if any(own.field.spec for _, own in found):
            return self._of_tensors(found)
        first = found[0][1]
        try:
            kind, nesting, _ = _merged_types.merged(
                [Typed(own.type, own.field.nesting, file) for file, own in found]
            )
        except Conflict as conflict:
            earlier, later = conflict.earlier, conflict.later
            what = f'"{name}"' + (conflict.path and f", in {name}{conflict.path},")
            raise self._unlike(what, later.type, later.file, earlier.type, earlier.file) from None
        if kind == first.type:
            return first
        field = first.field._replace(
            is_vector=False, holds_numbers=_lists.depth(kind) is not None, nesting=nesting
        )
        return ColumnDecoder(field, kind)

    def _decoder_in(self, stored: _Stored, name: str) -> ColumnDecoder:
        schema, field = stored.schema, stored.field
        with self._folder.naming(stored.file):
            with in_column(name):
                _matching.require_readable(schema, schema.leaves[stored.number])
            return _convert.decoder(field.with_name(name), schema.in_spark.get(field.name))

    def _of_tensors(self, found: list[tuple[str, ColumnDecoder]]) -> ColumnDecoder:
        """Tensors are never widened. Their specs may differ, since rows are checked anyway."""
        source, known = found[0]
        for file, own in found[1:]:
            mine, theirs = own.field.spec, known.field.spec
            if mine is None or theirs is None or not _are_alike(own, known):
                what = f'"{own.field.name}"'
                raise self._unlike(what, mine or own.type, file, theirs or known.type, source)
            if mine != theirs:
                dtype = (
                    mine.dtype if theirs.dtype is not None and mine.dtype == theirs.dtype else None
                )
                known = _convert.of_cells(own.field.name, TensorSpec(mine.kind, dtype))
        return known

    def _unlike(self, what: str, own: object, file: str, other: object, source: str) -> TensorError:
        return TensorError(
            f"{file} in {self._folder.where}: Column {what} is {own} here, and {other} in {source}. "
            "Write the files with one schema, or leave it out of columns."
        )


def column_names(schema: FileSchema) -> set[str]:
    """Returns the names that show which table a file is of, in lower case."""
    return {each.name.lower() for each in schema.fields if not _PANDAS_INDEX.fullmatch(each.name)}


def _are_alike(one: ColumnDecoder, other: ColumnDecoder) -> bool:
    """Tells whether one decoder can read the tensors of both."""
    mine, theirs = one.field.spec, other.field.spec
    assert mine is not None and theirs is not None
    # The width of offsets is the writer's habit.
    if len({str(each.type).replace("large_", "") for each in (one, other)}) > 1:
        return False
    # Cells describe themselves. Other fixed tensors would be given the first file's shape.
    is_reshaped = mine.kind == "fixed" and mine != theirs and one.type != pa.large_binary()
    return mine.kind == theirs.kind and not is_reshaped
