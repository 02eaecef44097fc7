"""Keeps the rows of a view that pass a filter."""

import dataclasses
import functools
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from spark_tensor._block._checksums import crc32
from spark_tensor._storage import _row_sets
from spark_tensor._storage._block_index import digest
from spark_tensor._storage._row_filter import BoundFilter, RowFilter
from spark_tensor._tensor._arrays import Array
from spark_tensor._view._view import View, ViewBlock

if TYPE_CHECKING:
    from pyroaring import BitMap

# A filter sees a tensor as this, and so can ask only whether it is null.
_TENSOR = pa.struct([("tensor", pa.null())])


def filtered(view: View, row_filter: RowFilter) -> View:
    """Reads the filter's columns, of those blocks alone that partitions and statistics leave open."""
    row_filter = row_filter.rewritten(view.store.index.filter_rewrites())
    bound = row_filter.bind(functools.cache(functools.partial(_field, view)))
    narrow = view.select(bound.columns) if bound.columns else view
    facts = {number: narrow.store.index.facts(number) for number in view.kept}
    possible = view.blocks[bound.may_match(list(facts.values()))].tolist()
    kept = {number: view.kept[number] for number in possible}
    unsettled = narrow.keeping({n: kept[n] for n in possible if not bound.is_settled(facts[n])})
    kept |= zip(unsettled.kept, unsettled.scan(functools.partial(_passing, bound)), strict=True)
    result = view.keeping(kept)
    return dataclasses.replace(result, kind=f"{view.kind}, filtered", identity=_identity(result))


def _field(view: View, name: str) -> pa.Field:
    store = view.select([name]).store
    (field,), (kind,) = store.index.fields, store.index.types
    if field.spec is not None:
        return pa.field(field.name, _TENSOR)
    # A snapshot's manifest has only the types of numbers.
    if pa.types.is_null(kind) and store.rows:
        kind = store.block(0).columns[field.name].type
    return pa.field(field.name, kind)


def _passing(bound: BoundFilter, block: ViewBlock) -> "BitMap":
    rows, picked = block.view.kept_rows(block.slot), block.kept_rows()
    columns = {
        field.name: picked.plain(field.name)
        if field.spec is None
        else _stand_ins(block.stored[0].columns[field.name].array, rows)
        for field in block.view.store.index.fields
    }
    return _row_sets.of(rows[bound.passes(columns, len(rows))])


def _stand_ins(tensors: pa.Array, rows: Array) -> pa.Array:
    nulls = tensors.is_null().take(rows)
    return pa.StructArray.from_arrays([pa.nulls(len(rows))], fields=list(_TENSOR), mask=nulls)


def _identity(view: View) -> str:
    """Digests the rows that are kept. An expression has no text that is whole, and the same in every
    release of PyArrow, and the files that a filter has ruled out were never read.
    """
    index = view.store.index
    lines = [f"filter {index.is_shuffled} {'' if index.revision else index.identity}"]
    lines += map(str, index.zone_offsets)
    for slot, (number, kept) in enumerate(view.kept.items()):
        rows = "all" if kept is None else crc32(view.kept_rows(slot).view(np.uint8))
        lines.append(f"{index.name(number)} {index.fingerprint(number)} {rows}")
    return digest("\n".join(lines).encode(errors="surrogateescape"))
