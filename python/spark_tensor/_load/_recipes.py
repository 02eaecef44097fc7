"""Checks the arguments of `mix`."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import pyarrow as pa

from spark_tensor._load._opened import Dataset, Recipe, view_of
from spark_tensor._tensor import _lists
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._numbers import at_least

_MOST_SOURCES = 1024


def mix(
    sources: Sequence[Dataset | Recipe] | Mapping[str, Dataset | Recipe],
    weights: Sequence[float] | Mapping[str, float] | None = None,
    *,
    until: int | Literal["first", "all"] = "first",
    source_column: str | None = None,
) -> Recipe:
    """Returns a recipe that takes rows from several datasets in fixed proportions.

    Args:
        sources: A list or dict of up to 1,024 datasets with the same columns, or of their
            `weighted` or `balanced` samples.
        weights: A number above 0 for each source, as a list or by name. By default, the sources
            count by their rows.
        until: When an epoch ends. With "first", the default, that is when one source has given all
            its rows; with "all", when all have; with a number, after that many rows. With "all",
            each epoch starts the sources anew; otherwise they go on where they were.
        source_column: The name of an int64 column to add, with each row's position in `sources`.
    """
    given: Any = sources if isinstance(sources, Mapping | Sequence) else [None]
    named = dict(given) if isinstance(given, Mapping) else dict(enumerate(given))
    if not 0 < len(named) <= _MOST_SOURCES:
        raise TensorError(f"There are {len(named)} sources. Give from 1 to {_MOST_SOURCES}.")
    parts = [_part(name, source) for name, source in named.items()]
    forms = [_forms(data) for data, _ in parts]
    for name, form in zip(named, forms, strict=True):
        if form != forms[0]:
            raise TensorError(
                f"Source {name!r} has the columns {form}, and the first has {forms[0]}. "
                "Open the same ones, with columns=, in the same types."
            )
    _require_same_classes(dict(zip(named, (data for data, _ in parts), strict=True)))
    if source_column in forms[0]:
        raise TensorError(f'There is a column "{source_column}" already. Name the source anew.')
    shares = None if weights is None else _shares(weights, list(named))
    if isinstance(until, str) and until not in ("first", "all"):
        raise TensorError(f'until is "{until}". Give first, all, or a number of rows.')
    ending = until if isinstance(until, str) else at_least("until", until, 1)
    return Recipe(parts, shares, ending, source_column)


def _part(name: object, source: object) -> Any:
    if isinstance(source, Recipe) and source._is_one_pass:
        return source._parts[0]
    if not isinstance(source, Dataset) or not len(source):
        raise TensorError(
            f"Source {name!r} is empty, or is not a dataset. Give a list or dict of what st.open, "
            "st.snapshot, weighted or balanced returns."
        )
    return source, None


def _require_same_classes(sources: Mapping[Any, Dataset]) -> None:
    known: dict[str, list[str]] = {}
    for name, data in sources.items():
        for column, classes in data.classes.items():
            if known.setdefault(column, classes) != classes:
                raise TensorError(
                    f'The column "{column}" of source {name!r} has the classes {classes[:20]}, and '
                    f"an earlier source has {known[column][:20]}, so one number would stand for two "
                    "classes. Number the labels of all sources by one list of classes."
                )


def _forms(data: Dataset) -> dict[str, str]:
    """Describes each column's type. It reads a block, since a manifest has only numeric types."""
    view = view_of(data)
    stored = view.store.block(int(view.blocks[0])).columns
    view.store.release_blocks()
    each = "" if view.length is None else f"{view.length} of "
    return {
        f.name: f"{each}{f.spec or _form(stored[f.name].type)}" for f in view.store.index.fields
    }


def _form(kind: pa.DataType) -> str:
    if pa.types.is_struct(kind):
        return str({field.name: _form(field.type) for field in kind})
    if _lists.is_list(kind) and not pa.types.is_map(kind):
        return f"array of {_form(kind.value_type)}"
    if pa.types.is_timestamp(kind):  # A zone is only a label.
        return f"timestamp[{kind.unit}]" + " with a zone" * bool(kind.tz)
    return str(kind).removeprefix("large_")


def _shares(weights: Sequence[float] | Mapping[str, float], names: list[Any]) -> list[float]:
    by_name: Any = dict(weights) if isinstance(weights, Mapping) else dict(enumerate(weights))
    keys = names if isinstance(weights, Mapping) else list(range(len(names)))
    if set(by_name) != set(keys) or not all(
        isinstance(each, numbers.Real) and 0 < float(each) < math.inf for each in by_name.values()
    ):
        raise TensorError(f"The weights are {weights}. Give a number above 0 for each of {names}.")
    return [float(by_name[key]) for key in keys]
