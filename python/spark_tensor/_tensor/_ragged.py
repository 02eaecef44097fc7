"""Rows of any shapes, stored end to end."""

import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np

from spark_tensor._tensor import _arrays, _torch_interop
from spark_tensor._tensor._arrays import Array, as_numpy, is_torch
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._padding import Padded, Padding, masks


def _operator(function: Callable[..., Any], reflected: bool = False) -> Callable[..., "Ragged"]:
    def apply(self: "Ragged", *others: Any) -> "Ragged":
        operands = [self._operand(each) for each in (self, *others)]
        try:
            values = function(*operands[:: -1 if reflected else 1])
            if others and type(others[0]) is int and _is_widened(self.values, values):
                raise OverflowError(f"Python integer {others[0]} is beyond {self.values.dtype}")
            return self.with_values(values)
        except OverflowError as failure:
            raise TensorError(f"{failure}. Give the rows a wider dtype with astype.") from None

    return apply


def _is_widened(before: Any, after: Any) -> bool:
    """NumPy 1 widens integers for a number that they cannot hold, where NumPy 2 refuses it."""
    are_whole = isinstance(before, np.ndarray) and {before.dtype.kind, after.dtype.kind} <= {*"iu"}
    return are_whole and after.dtype != before.dtype


def _int64(name: str, given: Any) -> _arrays.Array:
    try:
        return _arrays.cast(as_numpy(given), np.dtype(np.int64))
    except OverflowError:
        raise TensorError(f"The {name} are {given}. Give numbers that int64 holds.") from None


class Ragged:
    """The rows of a ragged column, end to end in NumPy arrays or torch tensors.

    It is a sequence of its rows, in which a null row is None. Arithmetic with a number, or with a
    Ragged of the same shapes, is elementwise. It is never stacked or broadcast.

    Args:
        values: The elements of all rows, on one axis.
        offsets: Where each row starts in `values`, and then their number: int64[rows + 1].
        shapes: Each row's shape, as int64[rows, rank], with -1 for an axis that a row lacks. A null
            row has no axes and no elements. By default, rows have one axis.
    """

    __slots__ = ("offsets", "shapes", "values")

    def __init__(self, values: Any, offsets: Any, shapes: Any = None) -> None:
        ends = _int64("offsets", offsets)
        values = values if is_torch(values) else _arrays.as_tensor(values)
        sound = values.ndim == 1 and ends.ndim == 1 and ends.size > 0 and ends[0] == 0
        if (
            not sound
            or ends[-1] != len(values)
            or (ends != as_numpy(offsets)).any()
            or (np.diff(ends) < 0).any()
        ):
            raise TensorError(
                f"The offsets {ends} do not divide values of the shape {tuple(values.shape)}. "
                "Give flat values, and offsets that rise from 0 to their number."
            )
        sizes = np.diff(ends)
        axes = sizes[:, None] if shapes is None else _int64("shapes", shapes)
        if (
            axes.ndim != 2
            or len(axes) != len(sizes)
            or ((np.abs(axes).prod(1) != sizes) & ((sizes > 0) | (axes >= 0).any(1))).any()
        ):
            raise TensorError("The shapes do not match the offsets. Give a shape for each row.")
        self.values: Any = values
        self.offsets: Any = _beside(values, ends)
        self.shapes: Any = _beside(values, axes)

    @staticmethod
    def from_rows(rows: Iterable[Any], dtype: Any = None) -> "Ragged":
        """Copies `rows`: arrays of one dtype, or None for nulls. If all are null, give the `dtype`."""
        given = list(rows)
        arrays = [None if row is None else _arrays.as_tensor(row) for row in given]
        # An empty Python list has no dtype of its own.
        untyped = [isinstance(row, list) and not row for row in given]
        real = [a for a, skip in zip(arrays, untyped, strict=True) if a is not None and not skip]
        dtypes = {row.dtype for row in real}
        if dtype is not None or (any(untyped) and not real):
            dtypes.add(_arrays.dtype_of(float if dtype is None else dtype))
        if len(dtypes) != 1:
            raise TensorError(
                f"The rows have the dtypes {sorted(map(str, dtypes))}. "
                "A column has one dtype: convert them with astype."
            )
        rank = max((row.ndim for row in arrays if row is not None), default=1)
        shapes = [() if row is None else row.shape for row in arrays]
        return trusted(
            np.concatenate([np.empty(0, dtypes.pop()), *(row.ravel() for row in real)]),
            offsets_of([0 if row is None else row.size for row in arrays]),
            np.array([s + (-1,) * (rank - len(s)) for s in shapes], np.int64).reshape(
                len(shapes), rank
            ),
        )

    @property
    def dtype(self) -> Any:
        """The NumPy or torch dtype of the values."""
        return self.values.dtype

    @property
    def starts(self) -> Any:
        """The offsets without the last, as EmbeddingBag takes them by default."""
        return self.offsets[:-1]

    def padded(self, fill: "float | Padding" = 0) -> Padded:
        """Copies the rows into one dense array, padded by `fill`: a number, or a `Padding`."""
        padding = fill if isinstance(fill, Padding) else Padding(fill)
        places, mask, lengths = masks(as_numpy(self.shapes), present(self), padding)
        filler = _arrays.scalar(padding.fill, _arrays.dtype_of(self.dtype))
        # As signed integers, since torch cannot assign to its wider unsigned types.
        bits = f"int{8 * filler.itemsize}"
        if is_torch(self.values):
            flat = (
                self.values
                if self.values.requires_grad
                else self.values.view(getattr(sys.modules["torch"], bits))
            )
            dense = flat.new_full(
                places.shape, padding.fill if flat.requires_grad else filler.view(bits).item()
            )
            dense[_beside(flat, places.copy())] = flat
            dense = dense if flat.requires_grad else dense.view(self.dtype)
        else:
            dense = np.full(places.shape, filler)
            dense[places] = self.values
        return Padded(dense, _beside(dense, mask), _beside(dense, lengths))

    def with_values(self, values: Any) -> "Ragged":
        """Returns rows of the same shapes with other flat `values`, such as `np.log(ragged.values)`."""
        if type(values) is type(self.offsets) is np.ndarray and values.shape == self.values.shape:
            return trusted(values, self.offsets, as_numpy(self.shapes))
        if tuple(values.shape) != tuple(self.values.shape):
            raise TensorError(
                f"These rows hold {len(self.values)} elements, and the new values have the shape "
                f"{tuple(values.shape)}. Give as many, on one axis."
            )
        return trusted(values, _beside(values, self.offsets), _beside(values, self.shapes))

    def astype(self, dtype: Any) -> "Ragged":
        """Returns the rows converted to `dtype`, by the rules of NumPy or torch."""
        return (
            self.to(dtype) if is_torch(self.values) else self.with_values(self.values.astype(dtype))
        )

    def to(self, *args: Any, **kwargs: Any) -> "Ragged":
        """Calls torch's `Tensor.to(*args, **kwargs)` on the values. The rest follows to the device."""
        return trusted(
            *_torch_interop.moved(self.values, (self.offsets, self.shapes), *args, **kwargs)
        )

    def pin_memory(self) -> "Ragged":
        """Returns a copy in page-locked memory, as torch tensors."""
        return trusted(*_torch_interop.pinned(self.values, self.offsets, self.shapes))

    def to_nested(self) -> Any:
        """Returns torch's jagged tensor over the same values. Only a row's first axis may vary."""
        shapes = as_numpy(self.shapes)
        tail = shapes[0, 1:].tolist() if len(shapes) else [1] * (shapes.shape[1] - 1)
        if not shapes.shape[1] or (shapes < 0).any() or (shapes[:, 1:] != tail).any():
            raise TensorError(
                f"A nested tensor has no nulls, and varies in its rows' first axis alone: this is {self}. "
                "Use padded()."
            )
        lengths, values = shapes[:, 0], _torch_interop.tensor(self.values)
        return sys.modules["torch"].nested.nested_tensor_from_jagged(
            values.reshape(int(lengths.sum()), *tail),
            _beside(values, offsets_of(lengths)),
            min_seqlen=int(lengths.min()) if len(lengths) else 0,
            max_seqlen=int(lengths.max(initial=0)),
        )

    def __len__(self) -> int:
        return len(self.shapes)

    def __bool__(self) -> bool:
        """True if it has rows. One of bools, as from a comparison, needs exactly one element."""
        if str(self.dtype).removeprefix("torch.") != "bool":
            return len(self) > 0
        if len(self.values) != 1:
            raise TensorError(
                "The truth of a Ragged of bools is ambiguous. Use .values.all(), .values.any() or len()."
            )
        return bool(self.values[0])

    def __iter__(self) -> Iterator[Any]:
        offsets = self.offsets.tolist()
        for start, end, axes in zip(offsets, offsets[1:], self.shapes.tolist(), strict=False):
            shape = [length for length in axes if length >= 0]
            yield self.values[start:end].reshape(shape) if shape or end > start else None

    def __getitem__(self, index: Any) -> Any:
        """Gives a view of one row; or for a slice, a mask or positions, a Ragged."""
        if isinstance(index, slice) and index.step in (None, 1):
            start, stop, _ = index.indices(len(self))
            ends = self.offsets[start : max(start, stop) + 1]
            return trusted(
                self.values[int(ends[0]) : int(ends[-1])], ends - ends[0], self.shapes[start:stop]
            )
        if isinstance(index, tuple):
            raise TensorError("A Ragged is indexed by rows alone. Index a row, or use padded().")
        if isinstance(index, int | np.integer):
            row = range(len(self))[int(index)]
            return next(iter(self[row : row + 1]))
        rows = np.arange(len(self))[as_numpy(index) if is_torch(index) else index]
        if rows.ndim == 0:
            return self[int(rows)]
        starts = as_numpy(self.offsets)
        sizes = np.diff(starts)[rows]
        offsets = offsets_of(sizes)
        elements = np.arange(offsets[-1]) + np.repeat(starts[rows] - offsets[:-1], sizes)
        return Ragged(self.values[elements], offsets, as_numpy(self.shapes)[rows])

    def __repr__(self) -> str:
        shapes = ", ".join(str(None if row is None else list(row.shape)) for row in self[:3])
        more = ", …" if len(self) > 3 else ""
        values = np.array2string(as_numpy(self.values[:8]), separator=", ")
        return (
            f"Ragged({len(self)} rows of {self.dtype}, shapes {shapes}{more}, "
            f"values {values}{'…' if len(self.values) > 8 else ''})"
        )

    def __array__(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise TensorError("A Ragged is never stacked. Use its values, padded() or list() of it.")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or ufunc.signature or ufunc.nout != 1 or "out" in options:
            return NotImplemented
        return self.with_values(ufunc(*map(self._operand, inputs), **options))

    def _operand(self, other: Any) -> Any:
        if isinstance(other, Ragged):
            if other is self or (
                np.array_equal(as_numpy(other.shapes), as_numpy(self.shapes))
                and np.array_equal(present(other), present(self))
            ):
                return other.values
        elif other is not None and np.ndim(other) == 0:
            return other
        raise TensorError(
            "Ragged rows are never broadcast. Use a number, or a Ragged with the same shapes."
        )

    __add__, __radd__ = _operator(operator.add), _operator(operator.add, True)
    __sub__, __rsub__ = _operator(operator.sub), _operator(operator.sub, True)
    __mul__, __rmul__ = _operator(operator.mul), _operator(operator.mul, True)
    __truediv__, __rtruediv__ = _operator(operator.truediv), _operator(operator.truediv, True)
    __floordiv__, __mod__ = _operator(operator.floordiv), _operator(operator.mod)
    __pow__, __neg__ = _operator(operator.pow), _operator(operator.neg)
    __eq__, __ne__ = _operator(operator.eq), _operator(operator.ne)  # type: ignore[assignment]
    __and__, __or__ = _operator(operator.and_), _operator(operator.or_)
    __abs__, __invert__ = _operator(abs), _operator(operator.invert)
    __lt__, __le__ = _operator(operator.lt), _operator(operator.le)
    __gt__, __ge__ = _operator(operator.gt), _operator(operator.ge)


def trusted(values: Any, offsets: Any, shapes: Any) -> Ragged:
    """Makes a Ragged with no checks, of parts that are known to agree."""
    ragged = object.__new__(Ragged)
    ragged.values, ragged.offsets, ragged.shapes = values, offsets, shapes
    return ragged


_torch_interop.declare(Ragged, ("values", "offsets", "shapes"), trusted)


def of_stacked(array: Array, mask: Array | None = None) -> Ragged:
    """Returns the rows of an array, with nulls where the mask is false."""
    real = np.ones(len(array), bool) if mask is None else mask
    shapes = np.where(real[:, None], np.array(array.shape[1:], np.int64), -1)
    values = array if real.all() else array[real]
    return trusted(values.reshape(-1), offsets_of(real * math.prod(array.shape[1:])), shapes)


def nulls(rows: int, dtype: _arrays.DType, rank: int = 1) -> Ragged:
    return trusted(
        np.empty(0, dtype), np.zeros(rows + 1, np.int64), np.full((rows, rank), -1, np.int64)
    )


def joined(parts: Sequence[Ragged]) -> Ragged:
    """Returns the rows of all. Parts of nothing but nulls may have another dtype than the rest."""
    if len(parts) == 1:
        return parts[0]
    real = [part.values for part in parts if len(part.values) or present(part).any()]
    rank = max(part.shapes.shape[1] for part in parts)
    shapes = np.concatenate([_widened(part.shapes, rank) for part in parts], dtype=np.int64)
    offsets = np.concatenate([[0], *(part.offsets[1:] for part in parts)], dtype=np.int64)
    starts = offsets_of([part.offsets[-1] for part in parts])[:-1]
    offsets[1:] += starts.repeat([len(part.shapes) for part in parts])
    return trusted(np.concatenate(real or [parts[0].values], casting="no"), offsets, shapes)


def _widened(shapes: Array, rank: int) -> Array:
    lacking = rank - shapes.shape[1]
    return np.pad(shapes, ((0, 0), (0, lacking)), constant_values=-1) if lacking else shapes


def offsets_of(sizes: Any) -> Array:
    offsets = np.zeros(len(sizes) + 1, np.int64)
    np.cumsum(sizes, out=offsets[1:])
    return offsets


def present(ragged: Ragged) -> Array:
    """Returns which rows are not null."""
    offsets, shapes = as_numpy(ragged.offsets), as_numpy(ragged.shapes)
    real: Array = offsets[1:] > offsets[:-1]
    for axis in shapes.T:
        real |= axis >= 0
    return real


def _beside(values: Any, array: Any) -> Any:
    """Returns an array in the library, and on the device, of the values."""
    if is_torch(values):
        _torch_interop.announce()
        return sys.modules["torch"].as_tensor(array, device=values.device)
    return as_numpy(array)
