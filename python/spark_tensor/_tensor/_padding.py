"""Dense forms of rows that differ in shape, or are missing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from spark_tensor._tensor import _arrays, _numbers, _torch_interop
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from typing_extensions import Self

_ANY = -(2**31)
# Not None, which a function that is mapped over the parts may give.
_ABSENT = object()


class _Pair(NamedTuple):
    values: Any
    mask: Any


class Masked(_Pair):
    """A column whose nulls were replaced by a fill. It unpacks as `values, mask`.

    Args:
        values: The column, as an array, a tensor or a `Ragged`.
        mask: A bool for each row, which is false where the row was null.
    """

    __slots__ = ()

    def __new__(cls, values: Any, mask: Any = _ABSENT) -> "Self":
        """Trainers rebuild a tuple from one iterable of its parts."""
        _torch_interop.announce()
        return super().__new__(cls, *(values if mask is _ABSENT else (values, mask)))

    def to(self, *args: Any, **kwargs: Any) -> "Masked":
        """Calls torch's `Tensor.to(*args, **kwargs)` on the values. The mask follows to the device."""
        if not self._holds_numbers():
            return self
        return Masked(*_torch_interop.moved(self.values, (self.mask,), *args, **kwargs))

    def pin_memory(self) -> "Masked":
        """Returns a copy in page-locked memory, as torch tensors."""
        return Masked(*_torch_interop.pinned(*self)) if self._holds_numbers() else self

    def _holds_numbers(self) -> bool:
        dtype = getattr(self.values, "dtype", None)
        return dtype is not None and getattr(dtype, "kind", None) != "O"


class _Tuple(tuple[Any, Any]):
    """Earlier releases of torch flatten a direct subclass of tuple by its `_fields` alone."""

    __slots__ = ()


class Padded(_Tuple):
    """Rows padded into one array. It unpacks as `values, mask`.

    Args:
        values: The padded rows.
        mask: Bools of [rows, each padded axis], which are true where a value is not padding.
        lengths: Each row's own length on the first padded axis; by default counted from the mask.
    """

    lengths: Any
    # By these, DDP and trainers take it for a named tuple, and so keep its type.
    _fields = ("values", "mask")

    def __new__(cls, values: Any, mask: Any = _ABSENT, lengths: Any = _ABSENT) -> "Self":
        """Trainers rebuild a tuple from its two parts, or one iterable of them."""
        values, mask = values if mask is _ABSENT else (values, mask)
        padded = super().__new__(cls, (values, mask))
        if lengths is not _ABSENT:
            padded.lengths = lengths
        _torch_interop.announce()
        return padded

    def __getattr__(self, name: str) -> Any:
        if name != "lengths":
            raise AttributeError(f"'Padded' object has no attribute {name!r}")
        real = self.mask[:, None] if self.mask.ndim == 1 else self.mask
        while real.ndim > 2:
            real = real.any(-1)
        return real.sum(1)

    def __getnewargs__(self) -> tuple[Any, ...]:
        return tuple(self)

    def _asdict(self) -> dict[str, Any]:
        return dict(zip(self._fields, self, strict=True))

    def to(self, *args: Any, **kwargs: Any) -> "Padded":
        """Calls torch's `Tensor.to(*args, **kwargs)` on the values. The rest follows to the device."""
        return Padded(
            *_torch_interop.moved(self.values, (self.mask, self.lengths), *args, **kwargs)
        )

    def pin_memory(self) -> "Padded":
        """Returns a copy in page-locked memory, as torch tensors."""
        return Padded(*_torch_interop.pinned(*self, self.lengths))

    @property
    def values(self) -> Any:
        """The padded rows."""
        return self[0]

    @property
    def mask(self) -> Any:
        """True where a value is not padding."""
        return self[1]


_torch_interop.declare(Masked, Masked._fields, Masked)
_torch_interop.declare(Padded, ("values", "mask", "lengths"), Padded)


@dataclass(frozen=True)
class Padding:
    """How to pad a column. By default, every axis is padded at its end to the batch's longest row.

    Args:
        fill: The number to pad with.
        axes: The axes of a row that may vary, counted from 0; by default all.
        left: Whether to put the fill before the values.
        length: A fixed length for those axes. A longer row is an error.
        multiple_of: Rounds the longest length up to a multiple of this.
        mask: In a loader, True gives the column as `Padded`. A name gives its bare values, and adds
            the mask as an int64 column of that name. False gives the values alone.
    """

    fill: float = 0
    axes: Sequence[int] | None = None
    left: bool = False
    length: int | None = None
    multiple_of: int = 1
    mask: str | bool = field(default=True, repr=False)

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            "left": _numbers.flag("Padding's left", self.left),
            "multiple_of": _numbers.length("Padding's multiple_of", self.multiple_of, _ANY),
        }
        if not isinstance(self.mask, str):
            checked["mask"] = _numbers.flag("Padding's mask", self.mask)
        if self.length is not None:
            checked["length"] = _numbers.length("Padding's length", self.length, _ANY)
        if self.axes is not None:
            if np.ndim(self.axes) != 1:
                raise TensorError(f"Padding's axes are {self.axes!r}. Give a list of them.")
            checked["axes"] = tuple(_numbers.length("A padded axis", n, _ANY) for n in self.axes)
        if np.ndim(self.fill) or isinstance(self.fill, str | bytes | None):
            raise TensorError(f"Padding's fill is {self.fill!r}. Give a number.")
        if isinstance(self.fill, np.generic):
            checked["fill"] = self.fill.item()
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        wrong_axes = self.axes is not None and min(self.axes, default=-1) < 0
        wrong_length = self.length is not None and (self.length < 0 or self.multiple_of != 1)
        if wrong_axes or wrong_length or self.multiple_of < 1:
            raise TensorError(
                f"{self} is impossible. Count axes from 0, and give either a length of 0 or more "
                "or a multiple of 1 or more."
            )


def split_masks(batch: dict[str, Any], masks: dict[str, str | bool]) -> dict[str, Any]:
    """Splits the columns whose `Padding` has a name for the mask, or wants none."""
    for name, key in masks.items():
        batch[name], mask = batch[name]
        if key in batch:
            raise TensorError(
                f'There is a column "{key}" already. Drop it, or give the mask of "{name}" another name.'
            )
        if isinstance(key, str):
            batch[key] = mask.long() if _arrays.is_torch(mask) else mask.astype(np.int64)
    return batch


def masks(shapes: Array, present: Array, padding: Padding) -> tuple[Array, Array, Array]:
    """Returns where the elements go in the padded array, the mask, and the lengths."""
    rows, rank = shapes.shape
    real = shapes[present]
    axes = list(range(rank)) if padding.axes is None else sorted(set(padding.axes))
    if (real < 0).any() or max(axes, default=-1) >= rank:
        raise TensorError(
            f"Cannot pad the axes {axes} of rows with up to {rank} axes. "
            "Give all rows one rank, and count its axes from 0."
        )
    mask = present.reshape(rows, *[1] * rank)
    padded = []
    for axis in range(rank):
        longest = length = int(real[:, axis].max(initial=0))
        if axis in axes:
            rounded = longest + -longest % padding.multiple_of
            length = rounded if padding.length is None else padding.length
            places = np.arange(length)[:: -1 if padding.left else 1]
            inside = places < shapes[:, axis, None]
            mask = mask & inside.reshape(rows, *[length if i == axis else 1 for i in range(rank)])
        if length < longest or (axis not in axes and (real[:, axis] != longest).any()):
            raise TensorError(
                f"Cannot pad: axis {axis} has lengths from {real[:, axis].min()} to {longest}, "
                f"which {padding} does not allow. Slice the rows, or change the padding."
            )
        padded.append(length)
    lengths = np.maximum(shapes[:, axes[0]], 0) if axes else present.astype(np.int64)
    on_axes = mask.reshape(rows, *[padded[axis] for axis in axes])
    return np.broadcast_to(mask, (rows, *padded)), on_axes, lengths
