"""Copies chosen rows out of blocks, a column at a time. NumPy and Arrow do so without the GIL."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from spark_tensor._block import _blocks, _scattered
from spark_tensor._block._blocks import Block, BlockColumn
from spark_tensor._block._linked_files import LinkedFiles
from spark_tensor._tensor import _arrays, _lists, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged


class Blocks(NamedTuple):
    """Blocks end to end. `load` gives those in some slots, and may have to wait for them."""

    starts: Array
    load: Callable[[list[int]], Sequence[Block]]
    row_bytes: float
    largest_row: int | None = None

    @staticmethod
    def of(blocks: Sequence[Block], largest_row: int | None = None) -> "Blocks":
        starts = _ragged.offsets_of([block.rows for block in blocks])
        row_bytes = sum(block.bytes for block in blocks) / max(1, int(starts[-1]))
        return Blocks(starts, lambda slots: [blocks[i] for i in slots], row_bytes, largest_row)

    def pick(self, rows: Array) -> "RowSelection":
        slots, index, rows = _located(self.starts, rows)
        return RowSelection(self.load(slots), index, rows)


def _located(starts: Array, rows: Array) -> tuple[list[int], Array, Array]:
    """Returns the ranges that have some of the rows, and each row's index in those and place in it."""
    least, most = (np.searchsorted(starts, [rows.min(), rows.max()], "right") - 1).tolist()
    starts = starts[least : most + 2]
    if least == most:
        return [least], np.zeros(len(rows), np.int64), rows - starts[0] if least else rows
    index = ranges_of(starts, rows)
    rows = rows - starts.take(index)
    slots, index = renumbered(index)
    return [least + slot for slot in slots], index, rows


def renumbered(index: Array) -> tuple[list[int], Array]:
    """Returns the numbers that occur, and for each item which of those it has."""
    used = np.bincount(index) > 0
    return np.flatnonzero(used).tolist(), index if used.all() else (used.cumsum() - 1).take(index)


def addresses_of(stored: Sequence[BlockColumn]) -> Array:
    """Returns [buffers, blocks]."""
    joined = b"".join([each.addresses for each in stored])
    return np.frombuffer(joined, np.int64).reshape(len(stored), -1).T


def ranges_of(starts: Array, rows: Array) -> Array:
    """Returns the range that each row is in. `starts` has their first rows, and then the end."""
    if len(starts) <= 16:
        index = np.zeros(len(rows), np.uint8)
        for start in starts[1:-1].tolist():
            index += rows >= start
        return index.astype(np.int64)
    if len(rows) < 1024:
        return np.searchsorted(starts, rows, "right") - 1
    # A binary search for each row would mispredict its branches. So a table has the first range of
    # each short stretch of rows, and only the rows beyond that range's end are searched for.
    shift = (int(starts[-1] - starts[0]) // len(rows)).bit_length()
    stretches = -((starts[0] - starts) >> shift)
    firsts = np.arange(len(starts) - 1).repeat(np.diff(stretches))
    found: Array = firsts.take((rows - starts[0] if starts[0] else rows) >> shift, mode="clip")
    beyond = np.flatnonzero(rows >= starts[1:].take(found, mode="clip"))
    found[beyond] = np.searchsorted(starts, rows.take(beyond), "right") - 1
    return found


class _FormGroup(NamedTuple):
    """The picked rows of blocks that store a column in one form, and their `places` in the result."""

    stored: list[BlockColumn]
    owners: Array
    rows: Array
    places: Array | None

    def taken(self) -> pa.Array:
        array = self.stored[0].array
        if self.stored[0].region is not None or self.stored[0].links:
            buffers = [None, pa.py_buffer(self.from_regions())]
            return pa.Array.from_buffers(pa.binary(self.stored[0].width), len(self.rows), buffers)
        if len(self.stored) == 1:
            return pc.take(array, self.rows, boundscheck=False)
        return _scattered.take(array.type, iter(addresses_of(self.stored)), self.owners, self.rows)

    def from_regions(self, out: Array | None = None) -> Array:
        """Returns the bytes of rows of one width, of which some or all lie in their tables' files."""
        width, bases = self.stored[0].width or 0, addresses_of(self.stored)[1]
        if links := next((each.links for each in self.stored if each.links), None):
            starts = self._linked_addresses(links, bases, width)
            lowest = int(starts.min())
            return _scattered.at_addresses(lowest, starts - lowest, width, out)
        regions = np.array([each.region.address if each.region else 0 for each in self.stored])
        if regions.all():
            lowest = int(regions.min())
            starts = (regions - lowest)[self.owners]
            starts += _scattered.fixed(bases, self.owners, self.rows, 4).view(np.int32)
            return _scattered.at_addresses(lowest, starts, width, out)
        starts = bases[self.owners] + self.rows * np.int64(width)
        mapped = np.flatnonzero(regions[self.owners])
        owners, rows = self.owners[mapped], self.rows[mapped]
        starts[mapped] = regions[owners] + _scattered.fixed(bases, owners, rows, 4).view(np.int32)
        lowest = int(starts.min())
        return _scattered.at_addresses(lowest, starts - lowest, width, out)

    def _linked_addresses(self, links: LinkedFiles, bases: Array, width: int) -> Array:
        if len(self.stored) == 1:
            return links.addresses(self.stored[0].array.to_numpy().take(self.rows))
        starts = bases[self.owners] + self.rows * np.int64(width)
        is_linked = np.array([each.links is not None for each in self.stored])
        at = slice(None) if is_linked.all() else np.flatnonzero(is_linked[self.owners])
        places = _scattered.fixed(bases, self.owners[at], self.rows[at], 8)
        starts[at] = links.addresses(places.view(np.int64))
        return np.asarray(starts)


class RowSelection:
    """Rows picked from blocks, in some order. Each is a block's `index` and a row number in that.

    If the blocks have sequences, each item that is picked is `length` rows, and those lie end to end.
    """

    length = 1
    numbers: Array | None = None
    """In a recipe, where a row may come twice, a number for each occurrence that serves as its id."""
    labels: tuple[str, Array] | None = None
    """A column to add, with each row's source."""

    def __init__(self, blocks: Sequence[Block], index: Array, rows: Array) -> None:
        rows = _mapped_rows(blocks, index, rows)
        if (sequences := blocks[0].sequences) is not None:
            self.length = sequences.length
            blocks, index, rows = _sequence_rows(blocks, index, rows, self.length)
        self._blocks, self._index, self._rows = blocks, index, rows
        self.rows = len(rows)
        self._known: dict[str, list[_FormGroup]] = {}

    @property
    def items(self) -> int:
        """The number of rows as a batch counts them, in which a sequence is one."""
        return self.rows // self.length

    def dense_bytes(self, name: str) -> int | None:
        """Returns None unless the rows are numbers or tensors of one form, with no null."""
        first, *others = (part.stored[0] for part in self._parts(name))
        if first.width is None or any(
            each.width is None or (each.dtype, each.shape) != (first.dtype, first.shape)
            for each in others
        ):
            return None
        return self.rows * first.width

    def dense(self, name: str, out: Array | None = None) -> Array:
        """Returns [rows, …], in the bytes `out` if they are given."""
        parts = self._parts(name)
        first = parts[0].stored[0]
        width = first.width or 0
        if first.dense is None or any(part.stored[0].dense is None for part in parts):
            out = self._whole(name).from_regions(out)
        elif width and len(self._blocks) > 1:
            whole = parts[0] if len(parts) == 1 else self._whole(name)
            out = _scattered.fixed(
                addresses_of(whole.stored)[1], self._index, self._rows, width, out
            )
        else:
            out = _scattered.fresh(self.rows * width) if out is None else out
            if width:
                # With any mode but "clip", NumPy would take into a buffer first.
                first.dense.take(self._rows, 0, out.reshape(-1, width), "clip")
        return out.view(np.dtype(first.dtype)).reshape(self.rows, *(first.shape or ()))

    def plain(self, name: str) -> pa.Array:
        """Returns a column that holds no tensors, in the type that Spark would give it."""
        parts = self._parts(name)
        kind, taken = parts[0].stored[0].type, [part.taken() for part in parts]
        if any(each.type != taken[0].type for each in taken):  # As from a table and a snapshot.
            taken = [each.cast(kind) for each in taken]
        array = _in_order(parts, taken)
        return array if array.type == kind else array.cast(kind)

    def tensors(self, name: str) -> Ragged | None:
        """Returns None if every row is null, and shows no dtype."""
        parts = self._parts(name)
        stored, taken = [part.stored[0] for part in parts], [part.taken() for part in parts]
        dtypes = {dtype for pair in zip(stored, taken, strict=True) for dtype in _dtypes(*pair)}
        if len(dtypes) > 1:
            raise TensorError(
                f"It has rows of {' and '.join(sorted(map(str, dtypes)))}. "
                "A column has one dtype: use astype, or with the jar, tensor_cast."
            )
        dtype = next(iter(dtypes), stored[0].dtype)
        if dtype is None:
            return None
        general = [pa.types.is_struct(each.type) for each in taken]
        cells = [
            each.field(0) if is_struct else _as_binary(each)
            for each, is_struct in zip(taken, general, strict=True)
        ]
        shapes = [
            _listed_shapes(array) if is_struct else shapes_of(each, cell)
            for each, array, cell, is_struct in zip(stored, taken, cells, general, strict=True)
        ]
        if len(parts) == 1:
            return _rows(cells[0], dtype, shapes[0])
        ordered = np.full((self.rows, max(each.shape[1] for each in shapes)), -1, np.int64)
        for part, each in zip(parts, shapes, strict=True):
            ordered[part.places, : each.shape[1]] = each
        return _rows(_in_order(parts, cells), dtype, ordered)

    def files(self, name: str) -> list[memoryview | None]:
        """Returns views of a binary column's rows, or of the `bytes` in Hugging Face's structs."""
        found: list[memoryview | None] = [None] * self.rows
        for block, places in zip(self._blocks, self._places_by_block, strict=True):
            stored, rows = block.columns[name], self._rows.take(places)
            array = stored.array
            if pa.types.is_struct(array.type) and array.type.get_field_index("bytes") >= 0:
                array = array.flatten()[array.type.get_field_index("bytes")]
            if array.type not in (pa.binary(), pa.large_binary()):
                raise TensorError(
                    f"It holds {stored.type}. Image and audio steps take files as binary, or tensors."
                )
            data, offsets = _blocks.data(array).data, _blocks.offsets(array)
            real = _lists.valid(array).take(rows)
            for place, row in zip(places[real].tolist(), rows[real].tolist(), strict=True):
                found[place] = data[offsets[row] : offsets[row + 1]]
        return found

    def place(self, row: int) -> tuple[Block, int]:
        """Returns a row's block, and its position in that."""
        return self._blocks[self._index[row]], int(self._rows[row])

    def ids(self) -> Array:
        """Returns what tells each item from the others, for its transform's seed."""
        if self.numbers is not None:
            return self.numbers
        if _blocks.ID in self._blocks[0].columns:
            return self.dense(_blocks.ID)
        firsts = np.array([block.first for block in self._blocks])
        return np.asarray(firsts.take(self._index[:: self.length]) + self._rows[:: self.length])

    def largest_row(self) -> int:
        """Returns an upper bound on the bytes of an item."""
        return max([block.largest_row for block in self._blocks]) * self.length

    def sizes(self, names: Sequence[str]) -> Array:
        """Returns the memory that each item takes in its blocks."""
        total = np.zeros(self.rows, np.int64)
        for block, places in zip(self._blocks, self._places_by_block, strict=True):
            rows = self._rows.take(places)
            total[places] = sum(block.columns[name].sizes(rows) for name in names)
        return np.asarray(total.reshape(-1, self.length).sum(1))

    @functools.cached_property
    def _places_by_block(self) -> list[Array]:
        return _grouped(self._index)

    def _whole(self, name: str) -> _FormGroup:
        return _FormGroup(
            [block.columns[name] for block in self._blocks], self._index, self._rows, None
        )

    def _parts(self, name: str) -> list[_FormGroup]:
        if name not in self._known:
            whole = self._whole(name)
            self._known[name] = [whole] if len(self._blocks) == 1 else _by_form(whole)
        return self._known[name]


def _by_form(whole: _FormGroup) -> list[_FormGroup]:
    forms = [each.form for each in whole.stored]
    if forms.count(forms[0]) == len(forms) and _scattered.can_take(whole.stored[0].array.type):
        return [whole]
    members: dict[object, list[int]] = {}
    for block, each in enumerate(whole.stored):
        key = each.form if _scattered.can_take(each.array.type) else block
        members.setdefault(key, []).append(block)
    part_of, within = np.empty((2, len(forms)), np.int64)
    for part, blocks in enumerate(members.values()):
        part_of[blocks], within[blocks] = part, np.arange(len(blocks))
    return [
        _FormGroup([whole.stored[i] for i in blocks], within[whole.owners[at]], whole.rows[at], at)
        for blocks, at in zip(members.values(), _grouped(part_of[whole.owners]), strict=True)
    ]


def _grouped(numbers: Array) -> list[Array]:
    """Returns the places of each number from 0. Narrow numbers are sorted by counting."""
    ends = _ragged.offsets_of(np.bincount(numbers)).tolist()
    places = numbers.astype(np.min_scalar_type(len(ends))).argsort(kind="stable")
    return [places[start:end] for start, end in itertools.pairwise(ends)]


def _in_order(parts: list[_FormGroup], taken: list[pa.Array]) -> pa.Array:
    if len(parts) == 1:
        return taken[0]
    places = np.concatenate([part.places for part in parts if part.places is not None])
    order = np.empty_like(places)
    order[places] = np.arange(len(places))
    return pc.take(pa.concat_arrays(taken), order, boundscheck=False)


def _mapped_rows(blocks: Sequence[Block], index: Array, rows: Array) -> Array:
    """Replaces the positions in blocks that have a `row_map` by what they stand for."""
    addresses = [0 if block.row_map is None else block.row_map.address for block in blocks]
    if not any(addresses):
        return rows
    bases = np.array(addresses)
    if bases.all():
        return _scattered.fixed(bases, index, rows, 4).view(np.int32).astype(np.int64)
    rows, mapped = rows.copy(), np.flatnonzero(bases.take(index))
    rows[mapped] = _scattered.fixed(bases, index[mapped], rows[mapped], 4).view(np.int32)
    return rows


def _sequence_rows(
    blocks: Sequence[Block], index: Array, places: Array, length: int
) -> tuple[Sequence[Block], Array, Array]:
    """Returns the blocks, index and rows of the sequences that start at some places."""
    sequences = [block.sequences for block in blocks if block.sequences is not None]
    starts = np.array([each.rows.ctypes.data for each in sequences]).take(index) + 8 * places
    every = np.arange(len(starts))
    rows = _scattered.fixed(starts, every, np.zeros_like(every), 8 * length).view(np.int64)
    chains = [[block, *each.following] for block, each in zip(blocks, sequences, strict=True)]
    chained = list(itertools.chain.from_iterable(chains))
    if len(chained) == len(blocks):
        return blocks, index.repeat(length), rows
    edges = _ragged.offsets_of([block.rows for block in chained])
    heads = edges[_ragged.offsets_of(list(map(len, chains)))]
    slots, index, rows = _located(edges, rows + heads.take(index).repeat(length))
    return [chained[slot] for slot in slots], index, rows


def _as_binary(cells: pa.Array) -> pa.Array:
    """Converts fixed-size cells to variable ones, in which a null has no bytes."""
    if pa.types.is_large_binary(cells.type):
        return cells
    return pc.take(cells.cast(pa.large_binary()), np.arange(len(cells)))


def _dtypes(stored: BlockColumn, part: pa.Array) -> list[_arrays.DType]:
    if part.null_count == len(part):
        return []
    if stored.dtype is not None:
        return [stored.dtype]
    codes = part.field("dtype").drop_null().unique().to_pylist()
    return [_arrays.dtype_of(_arrays.DTYPES[code]) for code in codes]


def shapes_of(stored: BlockColumn, cells: pa.Array) -> Array:
    """Returns the shapes of rows that vary in one axis at most."""
    shape = stored.shape or ()
    shapes = np.empty((len(cells), len(shape)), np.int64)
    for axis, length in enumerate(shape):
        if length < 0 and stored.dtype is not None:
            others = -math.prod(shape) * stored.dtype.itemsize
            shapes[:, axis] = np.diff(_blocks.offsets(cells)) // others
        else:
            shapes[:, axis] = length
    if cells.null_count:
        shapes[~_lists.valid(cells)] = -1
    return shapes


def _listed_shapes(part: pa.Array) -> Array:
    lists = part.field("shape")
    ranks = np.diff(_blocks.offsets(lists))
    shapes = np.full((len(part), ranks.max(initial=0)), -1, np.int64)
    shapes[np.arange(shapes.shape[1]) < ranks[:, None]] = lists.values.to_numpy()
    return shapes


def _rows(cells: pa.Array, dtype: _arrays.DType, shapes: Array) -> Ragged:
    values = np.require(_blocks.data(cells), requirements="W").view(dtype)
    return _ragged.trusted(values, _blocks.offsets(cells) // dtype.itemsize, shapes)
