"""Turns a batch's columns into the batch that a user gets, by way of any transform."""

from collections.abc import Collection, Mapping
from typing import Any

from spark_tensor._ipc._pickling import Failure
from spark_tensor._load import _limits, _sequence_axis
from spark_tensor._load._generators import GeneratorSeeder
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._tensor import _collate, _columns, _formats, _lists, _number_coercion, _rows
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import VALUE, Column, Plain, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError, in_column


def assemble(spec: LoaderSpec, columns: dict[str, Column], changed: Collection[str] = ()) -> Any:
    """Returns a dict, an Arrow table or a pandas DataFrame. A transform has made those `changed`."""
    if spec.batch_format != "pyarrow":
        _check_vectors(spec, columns)
    batch: dict[str, Any] = {}
    for name, column in columns.items():
        rule = spec.rule(name, isinstance(column, Tensors) or column.is_numeric)
        with in_column(name):
            batch[name] = (
                _converted(column, rule) if spec.gives_tables else _collated(spec, column, rule)
            )
    if (length := spec.sequence_length) is None:
        return _formats.TABLES.get(spec.batch_format, dict)(batch)
    flat = [name for name in spec.names if name not in changed]
    if spec.gives_tables:
        return _sequence_axis.table(spec.batch_format, batch, flat, length)
    return batch | {name: _sequence_axis.folded(batch[name], length) for name in flat}


def _collated(spec: LoaderSpec, column: Column, rule: _collate.ColumnRule) -> Any:
    if isinstance(column, Plain) and column.is_numeric and rule.padding is not None:
        column = _collate.as_tensors(column, rule)
    _limits.check(spec, _columns.length(column), _limits.filled_bytes(column, rule))
    return _collate.collate(column, rule)


def _converted(column: Column, rule: _collate.ColumnRule) -> Column:
    if rule.dtype is None:
        return column
    column = _number_coercion.as_numbers(column, rule.dtype)
    if isinstance(column, Tensors):
        return Tensors(column.kind, _collate.converted(column.rows, rule), column.shape)
    if not column.is_numeric:
        raise TensorError("It holds no numbers, so it has no dtype to change. Cast it first.")
    return Plain(_lists.to_lists(_collate.converted(column.rows(), rule)))


def _check_vectors(spec: LoaderSpec, columns: dict[str, Column]) -> None:
    for name, column in columns.items():
        with in_column(name):
            _limits.check(spec, _columns.length(column), _limits.dense_bytes(column))


def transformed(
    spec: LoaderSpec, columns: dict[str, Column], seeds: Array, generators: GeneratorSeeder
) -> dict[str, Column]:
    """Calls the user's transform on each row, with the generators seeded by that row's seed.

    Returns the columns that it has replaced or added.
    """
    transform: Any = spec.transform
    _check_vectors(spec, columns)
    handed = {
        name: _sequence_axis.cells(columns[name], spec.sequence_length) for name in spec.names
    }
    rows: list[Any] = []
    inputs = list(zip(seeds.tolist(), *handed.values(), strict=True))
    failures: dict[int, Failure] = {}
    while len(rows) < len(inputs):
        seed, *values = inputs[len(rows)]
        generators.seed(seed)
        row = values[0] if spec.is_bare else dict(zip(handed, values, strict=True))
        # A row that may run twice is copied, since the function may change it.
        row = _rows.copied(row) if generators.may_repeat else row
        try:
            returned = None if row is None else transform(row)
        except Exception as error:  # noqa: BLE001 - the parent raises it, with the row's name
            failures[len(rows)], returned = Failure.of(error, "The transform"), None
            if not spec.skips:
                break
        rows.append(_rows.copied(returned))
        if row is not None and generators.must_repeat():
            rows.pop()
            failures.pop(len(rows), None)
    if failures:
        raise BadRows(failures)
    changed: Mapping[str, Any] = _rows.transposed(rows, spec.is_bare)
    result = {}
    for name, cells in changed.items():
        name = VALUE if name == _columns.NULL_ROWS else name
        # As in Java, only what replaces a ragged column is ragged without being asked.
        source = {name: columns[name]} if name in columns else {}
        if spec.sequence_length is not None and name in spec.names:
            source = {name: _sequence_axis.kind_of(columns[name])}
        with in_column(name):
            result[name] = _rows.of_cells(name, cells, source, None)
    _columns.check_names(list(spec.rules), list(columns | result))
    return result
