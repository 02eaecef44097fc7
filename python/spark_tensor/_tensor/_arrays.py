"""The dtypes that a tensor can have, and what counts as an array."""

import importlib
import sys
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from spark_tensor._tensor._errors import TensorError

Array: TypeAlias = npt.NDArray[Any]
DType: TypeAlias = np.dtype[Any]

# A dtype's code in a stored cell is its index here.
DTYPES = (
    *("bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64"),
    *("float16", "bfloat16", "float32", "float64"),
)
MAX_RANK = 32

# NumPy takes microseconds to name a dtype, which shows in small batches.
NATIVE = {np.dtype(name): name for name in DTYPES if name != "bfloat16"}
_COMMON = {key: dtype for dtype, name in NATIVE.items() for key in (name, dtype)}


def dtype_of(given: Any) -> DType:
    """Takes a NumPy dtype, a torch dtype or a name, and gives it in native byte order."""
    if isinstance(given, str | np.dtype) and given in _COMMON:
        return _COMMON[given]
    name = str(given).removeprefix("torch.")
    if name not in DTYPES:
        try:
            name = np.dtype(given).name
        except TypeError:
            name = str(given)
    if name not in DTYPES:
        raise TensorError(f"A tensor cannot hold {name}. Use one of {', '.join(DTYPES)}.")
    if name == "bfloat16":
        importlib.import_module("ml_dtypes")  # It gives NumPy this name.
    return np.dtype(name)


def name_of(dtype: DType) -> str:
    return NATIVE.get(dtype) or dtype.name


def is_torch(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def is_array(value: object) -> bool:
    """Tells arrays, torch tensors and Pillow images from scalars and lists."""
    return not isinstance(value, np.generic) and (
        hasattr(type(value), "__array__") or hasattr(type(value), "__array_interface__")
    )


def as_numpy(value: Any) -> Array:
    """Converts anything array-like, with no copy where it can."""
    if type(value) is np.ndarray:
        return value
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):  # type: ignore[no-untyped-call,unused-ignore]
        raise TensorError(
            "An array has masked elements, which a tensor cannot hold. "
            "Call filled() on it, or give None for a null row."
        )
    if not is_torch(value):
        return np.asarray(value)
    host = value.detach().cpu()
    if str(host.dtype) == "torch.bfloat16":
        return as_numpy(host.view(sys.modules["torch"].int16)).view(dtype_of("bfloat16"))
    return np.asarray(host.numpy(force=True))


def as_tensor(value: Any) -> Array:
    """Converts as `as_numpy` does, and refuses a dtype or a rank that a tensor cannot have."""
    array = as_numpy(value)
    if array.ndim > MAX_RANK:
        raise TensorError(f"A tensor has at most {MAX_RANK} axes, not {array.ndim}. Merge some.")
    return array if array.dtype in NATIVE else array.astype(dtype_of(array.dtype), copy=False)


def raw(array: Array) -> Array:
    """Returns the row-major bytes, which are the array's own if it is contiguous."""
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def cast(array: Array, dtype: DType) -> Array:
    """Converts as tensor_cast does: a value outside the dtype's range is an error."""
    if array.dtype == dtype or array.size == 0:
        return array.astype(dtype, copy=False)
    with np.errstate(all="ignore"):
        result = array.astype(dtype)
    if dtype.kind in "iu":
        limits = np.iinfo(dtype)
        fits = limits.min - 1 < array.min().item() and array.max().item() < limits.max + 1
    else:
        fits = dtype.kind == "b" or not (np.isinf(result) & np.isfinite(array)).any()
    if not fits:
        raise TensorError(
            f"Cannot cast {array.dtype} to {dtype}: a value is NaN or outside its range. "
            "Clip the values first, or use a wider dtype."
        )
    return result


def holds(dtype: DType, array: Array) -> bool:
    """Tells whether a conversion would change no value."""
    if array.dtype == dtype:
        return True
    with np.errstate(all="ignore"):
        converted = array.astype(dtype)
        same = (converted.astype(array.dtype) == array) & ((converted < 0) == (array < 0))
        return bool((same | (np.isnan(array) & np.isnan(converted))).all())


def scalar(value: float, dtype: DType) -> Array:
    """Returns a fill in a dtype. An integer dtype must hold it exactly."""
    result = cast(as_tensor(value), dtype)
    if dtype.kind in "iub" and result.item() != value:
        raise TensorError(f"{dtype} cannot hold the fill {value}. Use a number that it can.")
    return result


def signature(dtype: object, shape: Sequence[int | None] | None) -> str:
    """Returns text such as uint8[?,?,3]."""
    axes = "..." if shape is None else ",".join("?" if n is None else str(n) for n in shape)
    return f"{'?' if dtype is None else dtype}[{axes}]"
