"""Turns a batch's columns into the batch that a user gets, by way of any transform."""

from collections.abc import Mapping
from typing import Any

from spark_tensor._ipc._pickling import Failure
from spark_tensor._load import _limits
from spark_tensor._load._generators import Generators
from spark_tensor._load._loader_spec import LoaderSpec
from spark_tensor._tensor import _collate, _columns, _formats, _lists, _number_coercion, _rows
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._columns import VALUE, Column, Plain, Tensors
from spark_tensor._tensor._errors import BadRows, TensorError, in_column


def assemble(plan: LoaderSpec, columns: dict[str, Column]) -> Any:
    """Returns a dict, an Arrow table or a pandas DataFrame."""
    if plan.batch_format != "pyarrow":
        _check_vectors(plan, columns)
    if plan.gives_tables:
        convert = _formats.to_table if plan.batch_format == "pyarrow" else _formats.to_pandas
        return convert({name: _converted(plan, name, column) for name, column in columns.items()})
    batch = {}
    for name, column in columns.items():
        with in_column(name):
            batch[name] = _collated(plan, column, _rule(plan, name, column))
    return batch


def _collated(plan: LoaderSpec, column: Column, rule: _collate.ColumnRule) -> Any:
    if isinstance(column, Plain) and column.is_numeric and rule.padding is not None:
        column = _collate.as_tensors(column, rule)
    if isinstance(column, Tensors):
        _limits.check(plan, len(column.rows), _limits.filled_bytes(column, rule))
    return _collate.collate(column, rule, keep_nulls=False)


def _check_vectors(plan: LoaderSpec, columns: dict[str, Column]) -> None:
    for name, column in columns.items():
        with in_column(name):
            _limits.check(plan, _columns.length(column), _limits.dense_bytes(column))


def _rule(plan: LoaderSpec, name: str, column: Column) -> _collate.ColumnRule:
    return plan.rule(name, isinstance(column, Tensors) or column.is_numeric)


def _converted(plan: LoaderSpec, name: str, column: Column) -> Column:
    rule = _rule(plan, name, column)
    with in_column(name):
        column = _number_coercion.measured(column, rule.dtype)
        if isinstance(column, Tensors):
            return Tensors(column.kind, _collate.converted(column.rows, rule), column.shape)
        if rule.dtype is not None and not column.is_numeric:
            raise TensorError("It holds no numbers, so it has no dtype to change. Cast it first.")
        return (
            column
            if rule.dtype is None
            else Plain(_lists.to_lists(_collate.converted(column.rows(), rule)))
        )


def transformed(
    plan: LoaderSpec, columns: dict[str, Column], seeds: Array, generators: Generators
) -> dict[str, Column]:
    """Calls the plan's transform on each row, with that row's seed."""
    transform: Any = plan.transform
    _check_vectors(plan, columns)
    handed = {name: _formats.cells(columns[name]) for name in plan.names}
    rows: list[Any] = []
    inputs = list(zip(seeds.tolist(), *handed.values(), strict=True))
    failures: dict[int, Failure] = {}
    while len(rows) < len(inputs):
        seed, *values = inputs[len(rows)]
        generators.seed(seed)
        row = values[0] if plan.is_bare else dict(zip(handed, values, strict=True))
        # A row that may run twice is copied, since the function may change it.
        row = _rows.snapshot(row) if generators.may_repeat else row
        try:
            returned = None if row is None else transform(row)
        except Exception as error:  # noqa: BLE001 - the parent raises it, with the row's name
            failures[len(rows)], returned = Failure.of(error, "The transform"), None
            if not plan.skips:
                break
        rows.append(_rows.snapshot(returned))
        if row is not None and generators.must_repeat():
            rows.pop()
            failures.pop(len(rows), None)
    if failures:
        raise BadRows(failures)
    changed: Mapping[str, Any] = _rows.transposed(rows, plan.is_bare)
    result = dict(columns)
    for name, cells in changed.items():
        name = VALUE if name == _columns.NULL_ROWS else name
        # As in Java, only what replaces a ragged column is ragged without being asked.
        source = {name: columns[name]} if name in columns else {}
        with in_column(name):
            result[name] = _rows.of_cells(name, cells, source, None)
    _columns.check_names(list(plan.rules), list(result))
    return result
