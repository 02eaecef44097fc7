"""Evaluates the `filter` of `open`, on rows and on what is known of a file or block beforehand."""

import contextlib
import copy
import functools
import operator
import pickle
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_tensor._storage import _filter_tuples
from spark_tensor._tensor import _columns
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

# PyArrow tells which columns an expression names only by failing to find them.
_UNBOUND = re.compile(
    r"No match for (?:FieldRef\.Nested\()?FieldRef\.Name\((.*?)\)(?: in | FieldRef\.)", re.DOTALL
)
_COMPARED_WITH_NONE = re.compile(r" [=!]= null\[null]\)")
# `isin` rounds such values to these types, but Arrow compares them with bounds as they were given.
_ROUNDED = {pa.float32(): "value_set=double", pa.date32(): "value_set=timestamp"}
_FAILURES = (pa.ArrowException, TypeError, ValueError, OverflowError)


class Bounds(NamedTuple):
    """Limits on a column's values that are not null, in the column's type. No NaN may lie beyond."""

    least: pa.Scalar
    most: pa.Scalar
    may_be_null: bool


Facts: TypeAlias = Mapping[str, "pa.Scalar | Bounds"]
"""For some columns of a file or a block: the value that all its rows have, or their bounds."""

Rewrites: TypeAlias = Mapping[str, Callable[[_filter_tuples.Predicate], _filter_tuples.Predicate]]
"""For some columns: what turns a tuple into one that means the same on their stored values."""


class RowFilter:
    def __init__(self, given: Any) -> None:
        """Takes a PyArrow expression, or the lists of tuples that `pq.read_table` takes."""
        is_expression = isinstance(given, pc.Expression)
        self._given = given if is_expression else _filter_tuples.alternatives(given)
        if is_expression and _COMPARED_WITH_NONE.search(str(given)):
            raise TensorError(
                "The filter compares with None, and no row passes either == or != with that. Use "
                ".is_null() or .is_valid()."
            )
        try:
            pickle.dumps(self._given)
        except _FAILURES as failure:  # PyArrow cannot serialize a column that is given by number.
            raise TensorError(
                f"The filter cannot be sent to other processes: {failure}. Name each column."
            ) from failure

    def rewritten(self, rewrites: Rewrites) -> "RowFilter":
        """An expression stays as it is, since it means just what it does in PyArrow."""
        if not rewrites or isinstance(self._given, pc.Expression):
            return self

        def rewrite(given: _filter_tuples.Predicate) -> _filter_tuples.Predicate:
            own = rewrites.get(_columns.spelled(given.name, list(rewrites)))
            return given if own is None else own(given)

        other = copy.copy(self)
        other._given = [list(map(rewrite, each)) for each in self._given]
        return other

    def may_match(
        self, types: Mapping[str, pa.DataType], facts: Sequence[Facts], guess: bool = False
    ) -> Array:
        """Tells for each file whether it may have rows that pass. `types` is by column.

        Nothing is ruled out if the filter does not fit the types, since `bind` reports that later.
        With `guess`, a column may be missing from them, and the answer is then only a guess.
        """

        def column(name: str) -> pa.Field:
            name = _columns.spelled(name, list(types))
            _columns.check_names([] if guess else [name], list(types))
            return pa.field(name, types.get(name, pa.null()))

        with contextlib.suppress(TensorError):
            return self.bind(column).may_match(facts)
        return np.ones(len(facts), bool)

    def allowed_values(self, name: str, names: list[str]) -> list[Any] | None:
        """Returns values of which a column equals one in each row that passes, if that is plain to see.

        `names` has all columns of the table. The values are as they were given, in any type.
        """
        import pyarrow.dataset as ds

        def is_it(given: str) -> bool:
            return _columns.spelled(given, names) == name

        if isinstance(self._given, pc.Expression):
            with contextlib.suppress(*_FAILURES):
                equal = ds.get_partition_keys(self._given)
                return next(([value] for given, value in equal.items() if is_it(given)), None)
            return None
        values: list[Any] = []
        for tests in self._given:
            found = [(t, v) for given, t, v in tests if is_it(given) and t in ("==", "in")]
            if not found:
                return None
            values += found[0][1] if found[0][0] == "in" else [found[0][1]]
        return values

    def bind(self, column: Callable[[str], pa.Field]) -> "BoundFilter":
        """Finds and checks the filter's columns. `column` gives the table's field for a name."""
        fields: dict[str, pa.Field] = {}
        while True:
            try:
                bound = BoundFilter(self._expression(column), fields)
                bound.passes({each.name: pa.nulls(0, each.type) for each in fields.values()}, 0)
                return bound
            except TensorError as refusal:
                unbound = _UNBOUND.search(str(refusal.__cause__))
                if unbound is None or unbound[1] in fields:
                    raise
            fields[unbound[1]] = column(unbound[1])

    def _expression(self, column: Callable[[str], pa.Field]) -> pc.Expression:
        if isinstance(self._given, pc.Expression):
            return self._given
        alternatives = [
            functools.reduce(operator.and_, [p.expression(column(p.name).type) for p in each])
            for each in self._given
        ]
        return functools.reduce(operator.or_, alternatives)


class BoundFilter:
    """A filter with the types of its columns."""

    def __init__(self, expression: pc.Expression, fields: Mapping[str, pa.Field]) -> None:
        """`fields` is by the filter's spelling of each name."""
        self._expression, self._fields = expression, dict(fields)
        self.columns = list(dict.fromkeys(each.name for each in fields.values()))
        text = str(expression)
        self._rounded = {kind for kind, sign in _ROUNDED.items() if sign in text}
        # Arrow orders NaN among the bounds, though every row compares false with it.
        self._has_nan = re.search(r"\bnan\b", text) is not None

    def passes(self, columns: Mapping[str, pa.Array], rows: int) -> Array:
        """Tells for each row whether it is kept. As in SQL, one whose result is null is not."""
        import pyarrow.dataset as ds

        arrays = {name: columns[each.name] for name, each in self._fields.items()}
        # A table with no column would have no rows.
        table = pa.table(arrays or {"": pa.nulls(rows)})
        try:
            found = ds.dataset(table).to_table({"kept": self._expression}, use_threads=False)[0]
        except _FAILURES as failure:
            types = ", ".join(f'"{each.name}" is {each.type}' for each in self._fields.values())
            has_times = any(pa.types.is_temporal(each.type) for each in self._fields.values())
            hint = " Only tuples take a date or a time as text." if has_times else ""
            raise TensorError(
                f"The filter cannot be applied: {str(failure).splitlines()[0].rstrip('.')}. "
                f"Compare each column with a value of its type{types and ': '}{types}.{hint}"
            ) from failure
        if found.type not in (pa.bool_(), pa.null()):
            raise TensorError(f"The filter gives {found.type}. Give one that is true or false.")
        return np.asarray(found.cast(pa.bool_()).fill_null(False).to_numpy())

    def is_settled(self, facts: Facts) -> bool:
        """Tells whether all rows with these facts pass or fail together."""
        return all(isinstance(facts.get(name), pa.Scalar) for name in self.columns)

    def may_match(self, facts: Sequence[Facts]) -> Array:
        """Tells for each file or block whether it may have rows that pass."""
        found = np.ones(len(facts), bool)
        settled = [i for i, each in enumerate(facts) if self.is_settled(each)]
        values = {
            field.name: pa.array([facts[i][field.name] for i in settled], field.type)
            for field in self._fields.values()
        }
        found[settled] = self.passes(values, len(settled))
        guarantees = {
            i: guarantee
            for i, each in enumerate(facts)
            if not self.is_settled(each) and (guarantee := self._guarantee(each)) is not None
        }
        if guarantees:
            found[list(guarantees)] = self._satisfiable(list(guarantees.values()))
        return found

    def _guarantee(self, facts: Facts) -> pc.Expression | None:
        known = []
        for name, each in self._fields.items():
            field, fact = pc.field(name), facts.get(each.name)
            if isinstance(fact, Bounds):
                if each.type in self._rounded or self._has_nan:
                    continue
                bounds = field >= fact.least, field <= fact.most
                known += [each | field.is_null() if fact.may_be_null else each for each in bounds]
            elif fact is not None:
                known.append(field == fact if fact.is_valid else field.is_null())
        return functools.reduce(operator.and_, known) if known else None

    def _satisfiable(self, guarantees: list[pc.Expression]) -> Array:
        """Has Arrow choose among files with these guarantees. It opens none of them."""
        import pyarrow.dataset as ds
        from pyarrow.fs import LocalFileSystem

        paths = [f"/{number}" for number in range(len(guarantees))]
        schema = pa.schema([(name, each.type) for name, each in self._fields.items()])
        with contextlib.suppress(pa.ArrowException):  # The rows then decide.
            files = ds.FileSystemDataset.from_paths(
                paths, schema, ds.IpcFileFormat(), LocalFileSystem(), guarantees
            )
            return np.isin(paths, [each.path for each in files.get_fragments(self._expression)])
        return np.ones(len(paths), bool)
