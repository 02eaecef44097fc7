package io.sparktensor.spark;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Interpolation;
import io.sparktensor.spark.internal.compat.RightJar;
import java.util.Arrays;
import java.util.stream.Stream;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.functions;

/**
 * The SQL functions as {@code Column} methods: {@code topK} is {@code tensor_top_k}, and so on.
 * {@code DESCRIBE FUNCTION} and docs/reference/sql.md describe each. Give a number as {@code
 * lit(2)}.
 */
public final class TensorFunctions {
  static {
    RightJar.require();
  }

  private TensorFunctions() {}

  /** Makes a tensor of arrays, an MLlib vector or a number. */
  public static Column tensor(Column values) {
    return call("tensor", values);
  }

  /** Makes a tensor in this shape. A length of -1 makes the column ragged. */
  public static Column tensor(Column values, int[] shape) {
    return call("tensor", values, shape);
  }

  /** Makes a tensor with this shape and dtype. */
  public static Column tensor(Column values, int[] shape, DType dtype) {
    return call("tensor", values, shape, dtype);
  }

  /** Makes a tensor with this dtype. */
  public static Column tensor(Column values, DType dtype) {
    return call("tensor", values, dtype);
  }

  /** Returns the elements as a flat, row-major array. */
  public static Column toArray(Column t) {
    return call("tensor_to_array", t);
  }

  /** Returns nested arrays if fixed, and a struct of data and shape if ragged. */
  public static Column toPlain(Column t) {
    return call("tensor_to_plain", t);
  }

  /** Converts the elements. A value outside the dtype's range is an error. */
  public static Column cast(Column t, DType dtype) {
    return call("tensor_cast", t, dtype);
  }

  /** Makes a ragged column of tensors, arrays or vectors. */
  public static Column asRagged(Column t) {
    return call("tensor_as_ragged", t);
  }

  /** Makes a fixed column of tensors, arrays or vectors. */
  public static Column asFixed(Column t) {
    return call("tensor_as_fixed", t);
  }

  /** Makes a fixed column, and refuses a row that has another shape. */
  public static Column asFixed(Column t, int[] shape) {
    return call("tensor_as_fixed", t, shape);
  }

  /** Returns the stored cell, header included, as binary. */
  public static Column toCell(Column t) {
    return call("tensor_to_cell", t);
  }

  /** Reads stored cells as a ragged column. */
  public static Column fromCell(Column cell) {
    return call("tensor_from_cell", cell);
  }

  /** Returns the elements as little-endian, row-major bytes. */
  public static Column toBytes(Column t) {
    return call("tensor_to_bytes", t);
  }

  /** Reads little-endian bytes as a ragged column with one axis. */
  public static Column fromBytes(Column bytes, DType dtype) {
    return call("tensor_from_bytes", bytes, dtype);
  }

  /** Reads little-endian, row-major bytes. A length of -1 makes the column ragged. */
  public static Column fromBytes(Column bytes, DType dtype, int[] shape) {
    return call("tensor_from_bytes", bytes, dtype, shape);
  }

  /** Returns a flat, dense MLlib vector. */
  public static Column toVector(Column t) {
    return call("tensor_to_vector", t);
  }

  /** Returns the version of the jar. */
  public static Column version() {
    return call("tensor_version");
  }

  /** Returns the length of each axis. */
  public static Column shape(Column t) {
    return call("tensor_shape", t);
  }

  /** Returns the name of the dtype. */
  public static Column dtype(Column t) {
    return call("tensor_dtype", t);
  }

  /** Returns the number of axes. */
  public static Column rank(Column t) {
    return call("tensor_rank", t);
  }

  /** Returns the number of elements. */
  public static Column size(Column t) {
    return call("tensor_size", t);
  }

  /** Arranges the elements in a shape, in which one length may be -1. */
  public static Column reshape(Column t, int... shape) {
    return call("tensor_reshape", t, shape);
  }

  /** Reverses the order of the axes. */
  public static Column transpose(Column t) {
    return call("tensor_transpose", t);
  }

  /** Puts the axes in this order. */
  public static Column transpose(Column t, int[] axes) {
    return call("tensor_transpose", t, axes);
  }

  /** Indexes as inside NumPy's brackets, such as {@code "0:3, ::2"}. */
  public static Column slice(Column t, String slices) {
    return call("tensor_slice", t, slices);
  }

  /** Removes all axes of length 1. */
  public static Column squeeze(Column t) {
    return call("tensor_squeeze", t);
  }

  /** Removes this axis, which must have length 1. */
  public static Column squeeze(Column t, int axis) {
    return call("tensor_squeeze", t, axis);
  }

  /** Inserts an axis of length 1 at this position. */
  public static Column unsqueeze(Column t, int axis) {
    return call("tensor_unsqueeze", t, axis);
  }

  /** Puts all elements on one axis. */
  public static Column flatten(Column t) {
    return call("tensor_flatten", t);
  }

  /** Adds {@code fill} before and after each axis: two widths for each, or two for all. */
  public static Column pad(Column t, int[] widths, Number fill) {
    return call("tensor_pad", t, widths, fill);
  }

  /** Pads the first axis with zeros, or truncates it, at its end. */
  public static Column padTo(Column t, int length) {
    return call("tensor_pad_to", t, length);
  }

  /** Pads or truncates the first axis, at the {@code "left"} or {@code "right"} side. */
  public static Column padTo(Column t, int length, Number fill, String side) {
    return call("tensor_pad_to", t, length, fill, side);
  }

  /** Returns a row for each index of the first axis. */
  public static Column explode(Column t) {
    return call("tensor_explode", t);
  }

  /** Adds elementwise, with broadcasting. Either side may be a number. */
  public static Column add(Column left, Column right) {
    return call("tensor_add", left, right);
  }

  /** Subtracts elementwise, with broadcasting. Either side may be a number. */
  public static Column subtract(Column left, Column right) {
    return call("tensor_subtract", left, right);
  }

  /** Multiplies elementwise, with broadcasting. Either side may be a number. */
  public static Column multiply(Column left, Column right) {
    return call("tensor_multiply", left, right);
  }

  /** Divides elementwise, with broadcasting. Either side may be a number. */
  public static Column divide(Column left, Column right) {
    return call("tensor_divide", left, right);
  }

  /** Limits the elements to a range. */
  public static Column clip(Column t, Number lowest, Number highest) {
    return call("tensor_clip", t, lowest, highest);
  }

  /** Returns the sum of all elements, as a plain value. */
  public static Column sum(Column t) {
    return call("tensor_sum", t);
  }

  /** Returns the sum along an axis. */
  public static Column sum(Column t, int axis) {
    return call("tensor_sum", t, axis);
  }

  /** Returns the mean of all elements, as a plain value. */
  public static Column mean(Column t) {
    return call("tensor_mean", t);
  }

  /** Returns the mean along an axis. */
  public static Column mean(Column t, int axis) {
    return call("tensor_mean", t, axis);
  }

  /** Returns the minimum of all elements, as a plain value. */
  public static Column min(Column t) {
    return call("tensor_min", t);
  }

  /** Returns the minimum along an axis. */
  public static Column min(Column t, int axis) {
    return call("tensor_min", t, axis);
  }

  /** Returns the maximum of all elements, as a plain value. */
  public static Column max(Column t) {
    return call("tensor_max", t);
  }

  /** Returns the maximum along an axis. */
  public static Column max(Column t, int axis) {
    return call("tensor_max", t, axis);
  }

  /** Returns the position of the first minimum of all elements, as a plain value. */
  public static Column argmin(Column t) {
    return call("tensor_argmin", t);
  }

  /** Returns the position of the first minimum along an axis. */
  public static Column argmin(Column t, int axis) {
    return call("tensor_argmin", t, axis);
  }

  /** Returns the position of the first maximum of all elements, as a plain value. */
  public static Column argmax(Column t) {
    return call("tensor_argmax", t);
  }

  /** Returns the position of the first maximum along an axis. */
  public static Column argmax(Column t, int axis) {
    return call("tensor_argmax", t, axis);
  }

  /** Returns the Euclidean norm of all elements, as a plain value. */
  public static Column norm(Column t) {
    return call("tensor_norm", t);
  }

  /** Returns the Euclidean norm along an axis. */
  public static Column norm(Column t, int axis) {
    return call("tensor_norm", t, axis);
  }

  /** Multiplies matrices, stacks of them, or vectors. */
  public static Column matmul(Column left, Column right) {
    return call("tensor_matmul", left, right);
  }

  /** Computes the softmax along the last axis. */
  public static Column softmax(Column t) {
    return call("tensor_softmax", t);
  }

  /** Computes the softmax along an axis. */
  public static Column softmax(Column t, int axis) {
    return call("tensor_softmax", t, axis);
  }

  /** Returns the {@code k} greatest elements along an axis, the greatest first. */
  public static Column topK(Column t, int k, int axis) {
    return call("tensor_top_k", t, k, axis);
  }

  /** Returns the positions of the {@code k} greatest elements along an axis. */
  public static Column topKIndices(Column t, int k, int axis) {
    return call("tensor_top_k_indices", t, k, axis);
  }

  /** Returns the cosine of two tensors of one shape, or null if it is undefined. */
  public static Column cosineSimilarity(Column left, Column right) {
    return call("tensor_cosine_similarity", left, right);
  }

  /** Aggregates the rows of a group to each element's sum, as float64. */
  public static Column aggSum(Column t) {
    return call("tensor_agg_sum", t);
  }

  /** Aggregates the rows of a group to each element's mean, as float64. */
  public static Column aggMean(Column t) {
    return call("tensor_agg_mean", t);
  }

  /** Aggregates the rows of a group to each element's population variance, as float64. */
  public static Column aggVariance(Column t) {
    return call("tensor_agg_variance", t);
  }

  /** Aggregates the rows of a group to each element's minimum. */
  public static Column aggMin(Column t) {
    return call("tensor_agg_min", t);
  }

  /** Aggregates the rows of a group to each element's maximum. */
  public static Column aggMax(Column t) {
    return call("tensor_agg_max", t);
  }

  /** Decodes an image file to a ragged RGB tensor, turned upright. */
  public static Column decodeImage(Column file) {
    return call("tensor_decode_image", file);
  }

  /** Decodes an image file to the channels of {@code mode}, turned upright. */
  public static Column decodeImage(Column file, ImageMode mode) {
    return call("tensor_decode_image", file, mode);
  }

  /** Decodes an image file. Unless {@code upright}, its EXIF orientation is ignored. */
  public static Column decodeImage(Column file, ImageMode mode, boolean upright) {
    return call("tensor_decode_image", file, mode, upright);
  }

  /** Like {@link #decodeImage(Column)}, with null for a bad file. */
  public static Column tryDecodeImage(Column file) {
    return call("try_tensor_decode_image", file);
  }

  /** Like {@link #decodeImage(Column, ImageMode)}, with null for a bad file. */
  public static Column tryDecodeImage(Column file, ImageMode mode) {
    return call("try_tensor_decode_image", file, mode);
  }

  /** Like {@link #decodeImage(Column, ImageMode, boolean)}, with null for a bad file. */
  public static Column tryDecodeImage(Column file, ImageMode mode, boolean upright) {
    return call("try_tensor_decode_image", file, mode, upright);
  }

  /** Encodes as PNG. */
  public static Column encodeImage(Column image) {
    return call("tensor_encode_image", image);
  }

  /** Encodes as {@code "png"}, or as {@code "jpeg"} with a quality of 90. */
  public static Column encodeImage(Column image, String format) {
    return call("tensor_encode_image", image, format);
  }

  /** Encodes as {@code "jpeg"} with a quality from 1 to 100. */
  public static Column encodeImage(Column image, String format, int quality) {
    return call("tensor_encode_image", image, format, quality);
  }

  /** Resizes bilinearly so that the shorter side has this length. */
  public static Column resizeImage(Column image, int shorterSide) {
    return call("tensor_resize_image", image, shorterSide);
  }

  /** Resizes bilinearly to this size in pixels. */
  public static Column resizeImage(Column image, int height, int width) {
    return call("tensor_resize_image", image, height, width);
  }

  /** Resizes by {@code method} to this size in pixels. */
  public static Column resizeImage(Column image, int height, int width, Interpolation method) {
    return call("tensor_resize_image", image, height, width, method);
  }

  /** Crops the centre to this size in pixels. */
  public static Column cropImage(Column image, int height, int width) {
    return call("tensor_crop_image", image, height, width);
  }

  /** Crops from row {@code top} and column {@code left}. */
  public static Column cropImage(Column image, int height, int width, int top, int left) {
    return call("tensor_crop_image", image, height, width, top, left);
  }

  /** Returns one element as a plain value, given an index for each axis. */
  public static Column get(Column t, Column... indices) {
    return call("tensor_get", Stream.concat(Stream.of(t), Arrays.stream(indices)).toArray());
  }

  /** Joins tensors along an axis that they have. */
  public static Column concat(int axis, Column... tensors) {
    return call("tensor_concat", Stream.concat(Arrays.stream(tensors), Stream.of(axis)).toArray());
  }

  /** Joins tensors of one shape along a new axis. */
  public static Column stack(int axis, Column... tensors) {
    return call("tensor_stack", Stream.concat(Arrays.stream(tensors), Stream.of(axis)).toArray());
  }

  private static Column call(String name, Object... arguments) {
    return functions.call_function(
        name,
        Arrays.stream(arguments)
            .map(
                argument ->
                    functions.lit(argument instanceof Enum ? argument.toString() : argument))
            .toArray(Column[]::new));
  }
}
