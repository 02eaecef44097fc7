"""Copies chosen rows out of blocks, a column at a time. NumPy and Arrow do so without the GIL."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.lib.stride_tricks import as_strided

from spark_tensor._dataset import _blocks
from spark_tensor._dataset._blocks import Block, Stored
from spark_tensor._tensor import _arrays, _lists, _ragged
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged

# From this size of a row on, a call for each costs less than a second copy of all.
_LARGE_ROW = 16 << 10
# Rows are copied in parts of at least this size, or else twice.
_LEAST_PART = 64


def fresh(size: int) -> Array:
    """Arrow's allocator keeps freed memory, and so spares the page faults of a new mapping."""
    return np.frombuffer(pa.allocate_buffer(size), np.uint8)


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

    def pick(self, rows: Array) -> "Picked":
        least, most = (np.searchsorted(self.starts, [rows.min(), rows.max()], "right") - 1).tolist()
        if least == most:
            own = rows - self.starts[least] if least else rows
            return Picked([_piece(self.load([least])[0], own, None)], None)
        starts = self.starts[least : most + 2]
        index = _index(starts, rows)
        places = index.argsort(kind="stable")
        index = index.take(places)
        ends = [0, *(np.flatnonzero(index[1:] != index[:-1]) + 1).tolist(), len(rows)]
        rows = rows.take(places) - starts.take(index)
        blocks = self.load([least + slot for slot in index.take(ends[:-1]).tolist()])
        pieces = [
            _piece(block, rows[start:end], places[start:end])
            for block, start, end in zip(blocks, ends, ends[1:], strict=False)
        ]
        return Picked(pieces, places)


def _index(starts: Array, rows: Array) -> Array:
    """Returns each row's block as a narrow number, since those are sorted by counting."""
    narrow = np.min_scalar_type(len(starts))
    if len(starts) <= 16:
        index = np.zeros(len(rows), narrow)
        for start in starts[1:-1].tolist():
            index += rows >= start
        return index
    # A binary search for each row would mispredict its branches. So a table has the first block of
    # each short stretch of rows, and only the rows beyond that block's end are searched for.
    shift = (int(starts[-1] - starts[0]) // max(1, len(rows) // 8)).bit_length()
    firsts = np.searchsorted(starts, np.arange(starts[0], starts[-1], 1 << shift), "right") - 1
    found = firsts.take((rows - starts[0]) >> shift)
    beyond = np.flatnonzero(rows >= starts[1:].take(found))
    found[beyond] = np.searchsorted(starts, rows.take(beyond), "right") - 1
    return np.asarray(found.astype(narrow))


class _Piece(NamedTuple):
    """Some rows of one block, and their places in the result unless that is just these."""

    block: Block
    rows: Array
    places: Array | None


def _piece(block: Block, rows: Array, places: Array | None) -> _Piece:
    return _Piece(block, rows if block.drawn is None else block.drawn.take(rows), places)


class Picked:
    """Rows in some order, grouped by their blocks."""

    numbers: Array | None = None
    """In a recipe, where a row may come twice, what stands in for the ids."""
    labels: tuple[str, Array] | None = None
    """A column to add, with each row's source."""

    def __init__(self, pieces: list[_Piece], places: Array | None) -> None:
        self._pieces = pieces
        self.rows = sum(len(piece.rows) for piece in pieces)
        self._places = places
        self._inverse: Array | None = None

    def dense_bytes(self, name: str) -> int | None:
        """Returns None unless the rows are numbers or tensors of one form, with no null."""
        first, *others = self._stored(name)
        if first.dense is None or any(
            each.dense is None or (each.dtype, each.shape) != (first.dtype, first.shape)
            for each in others
        ):
            return None
        return self.rows * int(first.dense.shape[1])

    def dense(self, name: str, out: Array | None = None) -> Array:
        """Returns [rows, …], in the bytes `out` if they are given."""
        stored = self._stored(name)
        sources = [each.dense for each in stored if each.dense is not None]
        width = sources[0].shape[1]
        out = fresh(self.rows * width) if out is None else out
        if width:
            _take(sources, self._pieces, out)
        return out.view(np.dtype(stored[0].dtype)).reshape(self.rows, *(stored[0].shape or ()))

    def plain(self, name: str) -> pa.Array:
        """Returns a column that holds no tensors, in the type that Spark would give it."""
        stored = self._stored(name)
        parts = self._taken([each.array for each in stored])
        if any(part.type != parts[0].type for part in parts):  # As from a table and a snapshot.
            parts = [part.cast(stored[0].type) for part in parts]
        array = self._in_order(parts)
        return array if array.type == stored[0].type else array.cast(stored[0].type)

    def tensors(self, name: str) -> Ragged | None:
        """Returns None if every row is null, and shows no dtype."""
        stored = self._stored(name)
        general = [pa.types.is_struct(each.array.type) for each in stored]
        if not any(general) and len({(each.dtype, each.shape) for each in stored}) == 1:
            return self._alike(stored)
        parts = self._taken([each.array for each in stored])
        dtypes = {dtype for pair in zip(stored, parts, strict=True) for dtype in _dtypes(*pair)}
        if len(dtypes) > 1:
            raise TensorError(
                f"It has rows of {' and '.join(sorted(map(str, dtypes)))}. "
                "A column has one dtype: use tensor_cast."
            )
        dtype = next(iter(dtypes), stored[0].dtype)
        if dtype is None:
            return None
        cells = [
            part.field(0) if is_struct else _as_binary(part)
            for part, is_struct in zip(parts, general, strict=True)
        ]
        shapes = [
            _listed_shapes(part) if is_struct else shapes_of(each, cell)
            for each, part, cell, is_struct in zip(stored, parts, cells, general, strict=True)
        ]
        rank = max(each.shape[1] for each in shapes)
        joined = np.concatenate(
            [
                np.pad(each, [(0, 0), (0, rank - each.shape[1])], constant_values=-1)
                for each in shapes
            ]
        )
        ordered = joined if self._places is None else joined[self._order()]
        return _rows(self._in_order(cells), dtype, ordered)

    def files(self, name: str) -> list[memoryview | None]:
        """Returns views of a binary column's rows, or of the `bytes` in Hugging Face's structs."""
        found: list[memoryview | None] = []
        for piece, stored in zip(self._pieces, self._stored(name), strict=True):
            array = stored.array
            if pa.types.is_struct(array.type) and "bytes" in array.type.names:
                array = array.flatten()[array.type.get_field_index("bytes")]
            if array.type not in (pa.binary(), pa.large_binary()):
                raise TensorError(
                    f"It holds {stored.type}. Image steps take files as binary, or uint8 tensors."
                )
            data, offsets = _blocks.data(array).data, _blocks.offsets(array)
            real = _lists.valid(array).take(piece.rows).tolist()
            starts, ends = offsets.take(piece.rows).tolist(), offsets.take(piece.rows + 1).tolist()
            found += (data[a:b] if r else None for a, b, r in zip(starts, ends, real, strict=True))
        return found if self._places is None else [found[i] for i in self._order().tolist()]

    def place(self, row: int) -> tuple[Block, int]:
        """Returns a row's block, and its position in that."""
        at = row if self._places is None else int(self._order()[row])
        for piece in self._pieces:
            if at < len(piece.rows):
                break
            at -= len(piece.rows)
        return piece.block, int(piece.rows[at])

    def ids(self) -> Array:
        """Returns what tells each row from the others, for its transform's seed."""
        if self.numbers is not None:
            return self.numbers
        if _blocks.ID in self._pieces[0].block.columns:
            return self.dense(_blocks.ID)
        ids = np.concatenate([piece.rows + piece.block.first for piece in self._pieces])
        return ids if self._places is None else ids[self._order()]

    def largest_row(self) -> int:
        """Returns at least the bytes of the largest."""
        return max(piece.block.largest_row for piece in self._pieces)

    def sizes(self, names: Sequence[str]) -> Array:
        """Returns the memory that each row takes in its block."""
        total = np.zeros(self.rows, np.int64)
        for block, rows, places in self._pieces:
            total[slice(None) if places is None else places] = sum(
                _blocks.sizes(block.columns[name].array, rows, rows + 1) for name in names
            )
        return total

    def _alike(self, stored: list[Stored]) -> Ragged | None:
        first, arrays = stored[0], [each.array for each in stored]
        if first.dtype is None:
            return None
        large = first.array.nbytes >= _LARGE_ROW * len(first.array)
        if large and self._places is not None and pa.types.is_large_binary(first.array.type):
            cells = self._row_by_row(arrays)
        else:
            cells = _as_binary(self._in_order(self._taken(arrays)))
        return _rows(cells, first.dtype, shapes_of(first, cells))

    def _row_by_row(self, arrays: list[pa.Array]) -> pa.Array:
        rows = [
            array.slice(row, 1)
            for array, piece in zip(arrays, self._pieces, strict=True)
            for row in piece.rows.tolist()
        ]
        return pa.concat_arrays([rows[i] for i in self._order().tolist()])

    def _stored(self, name: str) -> list[Stored]:
        return [piece.block.columns[name] for piece in self._pieces]

    def _taken(self, arrays: list[pa.Array]) -> list[pa.Array]:
        return [
            pc.take(array, piece.rows, boundscheck=False)
            for array, piece in zip(arrays, self._pieces, strict=True)
        ]

    def _in_order(self, parts: list[pa.Array]) -> pa.Array:
        if self._places is None:
            return parts[0]
        return pc.take(pa.concat_arrays(parts), self._order(), boundscheck=False)

    def _order(self) -> Array:
        """Returns where each row of the result is among the pieces' rows."""
        if self._inverse is None:
            self._inverse = np.empty(self.rows, np.int64)
            self._inverse[self._places] = np.arange(self.rows)
        return self._inverse


def _take(sources: list[Array], pieces: list[_Piece], out: Array) -> None:
    """Copies rows of bytes. With any mode but "clip", NumPy would take into a buffer first."""
    rows = out.reshape(-1, sources[0].shape[1])
    if pieces[0].places is None:
        sources[0].take(pieces[0].rows, 0, rows, "clip")
    elif rows.shape[1] >= _LARGE_ROW:
        for source, (_, own, places) in zip(sources, pieces, strict=True):
            for i, place in enumerate(np.asarray(places).tolist()):
                source.take(own[i : i + 1], 0, rows[place : place + 1], "clip")
    elif not _take_at_once(sources, pieces, rows):
        for source, piece in zip(sources, pieces, strict=True):
            rows[piece.places] = source.take(piece.rows, 0, mode="clip")


def _take_at_once(sources: list[Array], pieces: list[_Piece], out: Array) -> bool:
    """Returns False, and copies nothing, where two copies would be faster.

    One `take` cannot read from several arrays. So their memory is seen as one array, of the largest
    parts that all rows are made of, and only the rows' own parts are read.
    """
    width = out.shape[1]
    addresses = [source.ctypes.data for source in sources]
    lowest, highest = min(addresses), max(addresses)
    part = math.gcd(width, *(address - lowest for address in addresses))
    # NumPy would copy a result that lies between the sources, for fear of an overlap.
    if part < min(width, _LEAST_PART) or lowest < out.ctypes.data < highest:
        return False
    each = width // part
    firsts = np.empty(len(out), np.int64)
    for address, piece in zip(addresses, pieces, strict=True):
        firsts[piece.places] = piece.rows * each + (address - lowest) // part
    parts = (highest + sources[addresses.index(highest)].nbytes - lowest) // part
    memory = as_strided(sources[addresses.index(lowest)], (parts, part), (part, 1), writeable=False)
    chosen = firsts if each == 1 else np.add.outer(firsts, np.arange(each)).ravel()
    memory.take(chosen, 0, out.reshape(-1, part), "clip")
    return True


def _as_binary(cells: pa.Array) -> pa.Array:
    """A null row of a fixed column has bytes, and must not keep them."""
    if pa.types.is_large_binary(cells.type):
        return cells
    return pc.take(cells.cast(pa.large_binary()), np.arange(len(cells)))


def _dtypes(stored: Stored, part: pa.Array) -> list[_arrays.DType]:
    if part.null_count == len(part):
        return []
    if stored.dtype is not None:
        return [stored.dtype]
    codes = part.field("dtype").drop_null().unique().to_pylist()
    return [_arrays.dtype_of(_arrays.DTYPES[code]) for code in codes]


def shapes_of(stored: Stored, cells: pa.Array) -> Array:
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
