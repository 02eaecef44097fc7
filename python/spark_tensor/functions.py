"""The SQL functions, as functions that return a Column. They also work under Spark Connect.

A tensor argument, such as `t`, `left` or `image`, is a Column, a column's name, a number or an
array. An `axis` counts from 0, or from the end if it is negative. A `dtype` is NumPy's, torch's or
a name.
"""

from collections.abc import Sequence
from typing import Any

from pyspark.sql import Column

from spark_tensor._spark._calls import ColumnOrName, Operand, call, dtype_name, operand


def tensor(values: Operand, shape: Sequence[int] | None = None, dtype: Any = None) -> Column:
    """Makes a tensor of `values`: arrays, an MLlib vector or a number, converted to any `dtype`.

    A flat array is arranged in `shape`. With -1 in that, the column is ragged.
    """
    given = [each for each in (shape, dtype_name(dtype)) if each is not None]
    return call("tensor", operand(values), *given)


def tensor_add(left: Operand, right: Operand) -> Column:
    """Adds `left` and `right`, with broadcasting. Either may be a number."""
    return call("tensor_add", operand(left), operand(right))


def tensor_agg_max(t: Operand) -> Column:
    """Aggregates `t` over the rows to each element's greatest value, in the rows' dtype."""
    return call("tensor_agg_max", operand(t))


def tensor_agg_mean(t: Operand) -> Column:
    """Aggregates `t` over the rows to each element's mean, as float64."""
    return call("tensor_agg_mean", operand(t))


def tensor_agg_min(t: Operand) -> Column:
    """Aggregates `t` over the rows to each element's least value, in the rows' dtype."""
    return call("tensor_agg_min", operand(t))


def tensor_agg_sum(t: Operand) -> Column:
    """Aggregates `t` over the rows to each element's sum, as float64."""
    return call("tensor_agg_sum", operand(t))


def tensor_agg_variance(t: Operand) -> Column:
    """Aggregates `t` over the rows to each element's population variance, as float64."""
    return call("tensor_agg_variance", operand(t))


def tensor_argmax(t: Operand, axis: int | None = None) -> Column:
    """Finds the first maximum of `t` along `axis`; with none, among all elements, as a bigint."""
    return call("tensor_argmax", operand(t), axis)


def tensor_argmin(t: Operand, axis: int | None = None) -> Column:
    """Finds the first minimum of `t` along `axis`; with none, among all elements, as a bigint."""
    return call("tensor_argmin", operand(t), axis)


def tensor_as_fixed(t: Operand, shape: Sequence[int] | None = None) -> Column:
    """Makes `t` a fixed column. With a `shape`, a row that has another is an error at once."""
    return call("tensor_as_fixed", operand(t), shape)


def tensor_as_ragged(t: Operand) -> Column:
    """Makes a ragged column of `t`, which holds tensors, arrays or vectors."""
    return call("tensor_as_ragged", operand(t))


def tensor_cast(t: Operand, dtype: Any) -> Column:
    """Converts the elements of `t` to `dtype`. Unlike in NumPy, a value out of range is an error."""
    return call("tensor_cast", operand(t), dtype_name(dtype))


def tensor_clip(t: Operand, lowest: float, highest: float) -> Column:
    """Limits the elements of `t` to the range from `lowest` to `highest`."""
    return call("tensor_clip", operand(t), lowest, highest)


def tensor_concat(*tensors: Operand, axis: int = 0) -> Column:
    """Joins `tensors` along `axis`, which is given by keyword."""
    return call("tensor_concat", *map(operand, tensors), axis)


def tensor_cosine_similarity(left: Operand, right: Operand) -> Column:
    """Gives the cosine of `left` and `right`, which have one shape, as a double.

    It is null if either is all zeros, or is not finite.
    """
    return call("tensor_cosine_similarity", operand(left), operand(right))


def tensor_crop_image(
    image: Operand, height: int, width: int, top: int | None = None, left: int | None = None
) -> Column:
    """Crops `image` to `height` by `width`, from `top` and `left`; by default, at the centre."""
    return call("tensor_crop_image", operand(image), height, width, top, left)


def tensor_decode_image(file: ColumnOrName, mode: str = "rgb", upright: bool = True) -> Column:
    """Decodes the bytes in `file` to a ragged column of [height, width, channels].

    `mode` is rgb, gray, gray_alpha, rgba, unchanged or index. With `upright` false, the EXIF
    orientation is ignored.
    """
    return call("tensor_decode_image", operand(file), mode, upright)


def tensor_divide(left: Operand, right: Operand) -> Column:
    """Divides `left` by `right`, with broadcasting. Integers give float64."""
    return call("tensor_divide", operand(left), operand(right))


def tensor_dtype(t: Operand) -> Column:
    """Gives the name of the dtype of `t`."""
    return call("tensor_dtype", operand(t))


def tensor_encode_image(image: Operand, format: str = "png", quality: int | None = None) -> Column:
    """Encodes `image` in the `format` png, or jpeg with a `quality` from 1 to 100, by default 90."""
    return call("tensor_encode_image", operand(image), format, quality)


def tensor_explode(t: Operand) -> Column:
    """Gives a row, in the column `value`, for each index of the first axis of `t`; none for a null."""
    return call("tensor_explode", operand(t))


def tensor_flatten(t: Operand) -> Column:
    """Puts all elements of `t` on one axis."""
    return call("tensor_flatten", operand(t))


def tensor_from_bytes(
    bytes: ColumnOrName, dtype: Any, shape: Sequence[int] | None = None
) -> Column:
    """Reads little-endian, row-major `bytes` as elements of `dtype`, arranged in `shape`.

    With no shape, or -1 in it, the column is ragged.
    """
    return call("tensor_from_bytes", operand(bytes), dtype_name(dtype), shape)


def tensor_from_cell(cell: ColumnOrName) -> Column:
    """Reads `cell`, the binary that `tensor_to_cell` gives, as a ragged column."""
    return call("tensor_from_cell", operand(cell))


def tensor_get(t: Operand, *indices: Operand) -> Column:
    """Gives one element of `t` as a plain value.

    `indices` has a number or a column for each axis. A negative one counts from the end.
    """
    return call("tensor_get", *map(operand, (t, *indices)))


def tensor_matmul(left: Operand, right: Operand) -> Column:
    """Multiplies `left` by `right`, which are matrices, stacks of them, or vectors."""
    return call("tensor_matmul", operand(left), operand(right))


def tensor_max(t: Operand, axis: int | None = None) -> Column:
    """Gives the maximum of `t` along `axis`; with none, of all elements, as a plain value."""
    return call("tensor_max", operand(t), axis)


def tensor_mean(t: Operand, axis: int | None = None) -> Column:
    """Averages `t` along `axis`; with none, all elements, as a double that is null if `t` is empty."""
    return call("tensor_mean", operand(t), axis)


def tensor_min(t: Operand, axis: int | None = None) -> Column:
    """Gives the minimum of `t` along `axis`; with none, of all elements, as a plain value."""
    return call("tensor_min", operand(t), axis)


def tensor_multiply(left: Operand, right: Operand) -> Column:
    """Multiplies `left` and `right` elementwise, with broadcasting."""
    return call("tensor_multiply", operand(left), operand(right))


def tensor_norm(t: Operand, axis: int | None = None) -> Column:
    """Gives the Euclidean norm of `t` along `axis`; with none, of all elements, as a double."""
    return call("tensor_norm", operand(t), axis)


def tensor_pad(t: Operand, widths: Sequence[int], fill: float | None = None) -> Column:
    """Pads `t` with `fill`, by default 0.

    `widths` has the lengths to add before and after each axis in turn, or one pair for all.
    """
    return call("tensor_pad", operand(t), widths, fill)


def tensor_pad_to(t: Operand, length: int, fill: float = 0, side: str = "right") -> Column:
    """Cuts the first axis of `t` to `length`, or pads it with `fill`, on the `side` right or left.

    The result is fixed, unless another axis varies.
    """
    return call("tensor_pad_to", operand(t), length, fill, side)


def tensor_rank(t: Operand) -> Column:
    """Gives the number of axes of `t`."""
    return call("tensor_rank", operand(t))


def tensor_reshape(t: Operand, shape: Sequence[int]) -> Column:
    """Arranges the elements of `t` in `shape`, in which one length may be -1."""
    return call("tensor_reshape", operand(t), shape)


def tensor_resize_image(
    image: Operand, height: int, width: int | None = None, method: str | None = None
) -> Column:
    """Resizes `image` to `height` by `width`, by the `method` bilinear, bicubic or nearest.

    With no width, `height` is the shorter side, and the proportions stay. The default is bilinear.
    """
    return call("tensor_resize_image", operand(image), height, width, method)


def tensor_shape(t: Operand) -> Column:
    """Gives the length of each axis of `t`."""
    return call("tensor_shape", operand(t))


def tensor_size(t: Operand) -> Column:
    """Gives the number of elements of `t`."""
    return call("tensor_size", operand(t))


def tensor_slice(t: Operand, slices: str) -> Column:
    """Indexes `t` by `slices`, text as inside NumPy's brackets: numbers, start:stop:step, ... and
    None.
    """
    return call("tensor_slice", operand(t), slices)


def tensor_softmax(t: Operand, axis: int | None = None) -> Column:
    """Gives the softmax of `t` along `axis`; by default, the last."""
    return call("tensor_softmax", operand(t), axis)


def tensor_squeeze(t: Operand, axis: int | None = None) -> Column:
    """Removes `axis`, which has length 1, from `t`; by default, all such axes."""
    return call("tensor_squeeze", operand(t), axis)


def tensor_stack(*tensors: Operand, axis: int = 0) -> Column:
    """Joins `tensors` of one shape on a new `axis`, which is given by keyword."""
    return call("tensor_stack", *map(operand, tensors), axis)


def tensor_subtract(left: Operand, right: Operand) -> Column:
    """Subtracts `right` from `left`, with broadcasting."""
    return call("tensor_subtract", operand(left), operand(right))


def tensor_sum(t: Operand, axis: int | None = None) -> Column:
    """Sums `t` along `axis`; with none, all elements, as a plain value."""
    return call("tensor_sum", operand(t), axis)


def tensor_to_array(t: Operand) -> Column:
    """Gives the elements of `t` as a flat, row-major array."""
    return call("tensor_to_array", operand(t))


def tensor_to_bytes(t: Operand) -> Column:
    """Gives the elements of `t` as little-endian, row-major bytes."""
    return call("tensor_to_bytes", operand(t))


def tensor_to_cell(t: Operand) -> Column:
    """Gives `t` as it is stored: binary with a header that has its dtype and shape."""
    return call("tensor_to_cell", operand(t))


def tensor_to_plain(t: Operand, signature: str | None = None) -> Column:
    """Gives `t` as nested arrays if it is fixed, and as a struct of data and shape if it is ragged.

    `signature`, such as "uint8[?,?,3]", gives the dtype and shape if the schema does not record
    them.
    """
    return call("tensor_to_plain", operand(t), signature)


def tensor_to_vector(t: Operand) -> Column:
    """Gives `t` as a flat, dense MLlib vector. An integer that float64 would round is an error."""
    return call("tensor_to_vector", operand(t))


def tensor_top_k(t: Operand, k: int, axis: int | None = None) -> Column:
    """Gives the `k` greatest values of `t` along `axis`, by default the last, in falling order."""
    return call("tensor_top_k", operand(t), k, axis)


def tensor_top_k_indices(t: Operand, k: int, axis: int | None = None) -> Column:
    """Gives the positions of the values that `tensor_top_k` gives for `t`, `k` and `axis`."""
    return call("tensor_top_k_indices", operand(t), k, axis)


def tensor_transpose(t: Operand, axes: Sequence[int] | None = None) -> Column:
    """Puts the axes of `t` in the order `axes`; by default, in reverse."""
    return call("tensor_transpose", operand(t), axes)


def tensor_unsqueeze(t: Operand, axis: int) -> Column:
    """Inserts an axis of length 1 into `t`, at `axis`."""
    return call("tensor_unsqueeze", operand(t), axis)


def tensor_version() -> Column:
    """Gives the version of the jar."""
    return call("tensor_version")


def try_tensor_decode_image(file: ColumnOrName, mode: str = "rgb", upright: bool = True) -> Column:
    """Works as `tensor_decode_image(file, mode, upright)`, but gives null for a damaged file."""
    return call("try_tensor_decode_image", operand(file), mode, upright)
