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
 * {@code DESCRIBE FUNCTION} and docs/functions.md describe each. Give a number as {@code lit(2)}.
 */
public final class TensorFunctions {
  static {
    RightJar.require();
  }

  private TensorFunctions() {}

  public static Column tensor(Column values) {
    return call("tensor", values);
  }

  public static Column tensor(Column values, int[] shape) {
    return call("tensor", values, shape);
  }

  public static Column tensor(Column values, int[] shape, DType dtype) {
    return call("tensor", values, shape, dtype);
  }

  public static Column tensor(Column values, DType dtype) {
    return call("tensor", values, dtype);
  }

  public static Column toArray(Column t) {
    return call("tensor_to_array", t);
  }

  public static Column toPlain(Column t) {
    return call("tensor_to_plain", t);
  }

  public static Column cast(Column t, DType dtype) {
    return call("tensor_cast", t, dtype);
  }

  public static Column asRagged(Column t) {
    return call("tensor_as_ragged", t);
  }

  public static Column asFixed(Column t) {
    return call("tensor_as_fixed", t);
  }

  public static Column asFixed(Column t, int[] shape) {
    return call("tensor_as_fixed", t, shape);
  }

  public static Column toCell(Column t) {
    return call("tensor_to_cell", t);
  }

  public static Column fromCell(Column cell) {
    return call("tensor_from_cell", cell);
  }

  public static Column toBytes(Column t) {
    return call("tensor_to_bytes", t);
  }

  public static Column fromBytes(Column bytes, DType dtype) {
    return call("tensor_from_bytes", bytes, dtype);
  }

  public static Column fromBytes(Column bytes, DType dtype, int[] shape) {
    return call("tensor_from_bytes", bytes, dtype, shape);
  }

  public static Column toVector(Column t) {
    return call("tensor_to_vector", t);
  }

  public static Column version() {
    return call("tensor_version");
  }

  public static Column shape(Column t) {
    return call("tensor_shape", t);
  }

  public static Column dtype(Column t) {
    return call("tensor_dtype", t);
  }

  public static Column rank(Column t) {
    return call("tensor_rank", t);
  }

  public static Column size(Column t) {
    return call("tensor_size", t);
  }

  public static Column reshape(Column t, int... shape) {
    return call("tensor_reshape", t, shape);
  }

  public static Column transpose(Column t) {
    return call("tensor_transpose", t);
  }

  public static Column transpose(Column t, int[] axes) {
    return call("tensor_transpose", t, axes);
  }

  public static Column slice(Column t, String slices) {
    return call("tensor_slice", t, slices);
  }

  public static Column squeeze(Column t) {
    return call("tensor_squeeze", t);
  }

  public static Column squeeze(Column t, int axis) {
    return call("tensor_squeeze", t, axis);
  }

  public static Column unsqueeze(Column t, int axis) {
    return call("tensor_unsqueeze", t, axis);
  }

  public static Column flatten(Column t) {
    return call("tensor_flatten", t);
  }

  public static Column pad(Column t, int[] widths, Number fill) {
    return call("tensor_pad", t, widths, fill);
  }

  public static Column padTo(Column t, int length) {
    return call("tensor_pad_to", t, length);
  }

  public static Column padTo(Column t, int length, Number fill, String side) {
    return call("tensor_pad_to", t, length, fill, side);
  }

  public static Column explode(Column t) {
    return call("tensor_explode", t);
  }

  public static Column add(Column left, Column right) {
    return call("tensor_add", left, right);
  }

  public static Column subtract(Column left, Column right) {
    return call("tensor_subtract", left, right);
  }

  public static Column multiply(Column left, Column right) {
    return call("tensor_multiply", left, right);
  }

  public static Column divide(Column left, Column right) {
    return call("tensor_divide", left, right);
  }

  public static Column clip(Column t, Number lowest, Number highest) {
    return call("tensor_clip", t, lowest, highest);
  }

  public static Column sum(Column t) {
    return call("tensor_sum", t);
  }

  public static Column sum(Column t, int axis) {
    return call("tensor_sum", t, axis);
  }

  public static Column mean(Column t) {
    return call("tensor_mean", t);
  }

  public static Column mean(Column t, int axis) {
    return call("tensor_mean", t, axis);
  }

  public static Column min(Column t) {
    return call("tensor_min", t);
  }

  public static Column min(Column t, int axis) {
    return call("tensor_min", t, axis);
  }

  public static Column max(Column t) {
    return call("tensor_max", t);
  }

  public static Column max(Column t, int axis) {
    return call("tensor_max", t, axis);
  }

  public static Column argmin(Column t) {
    return call("tensor_argmin", t);
  }

  public static Column argmin(Column t, int axis) {
    return call("tensor_argmin", t, axis);
  }

  public static Column argmax(Column t) {
    return call("tensor_argmax", t);
  }

  public static Column argmax(Column t, int axis) {
    return call("tensor_argmax", t, axis);
  }

  public static Column norm(Column t) {
    return call("tensor_norm", t);
  }

  public static Column norm(Column t, int axis) {
    return call("tensor_norm", t, axis);
  }

  public static Column matmul(Column left, Column right) {
    return call("tensor_matmul", left, right);
  }

  public static Column softmax(Column t) {
    return call("tensor_softmax", t);
  }

  public static Column softmax(Column t, int axis) {
    return call("tensor_softmax", t, axis);
  }

  public static Column topK(Column t, int k, int axis) {
    return call("tensor_top_k", t, k, axis);
  }

  public static Column topKIndices(Column t, int k, int axis) {
    return call("tensor_top_k_indices", t, k, axis);
  }

  public static Column cosineSimilarity(Column left, Column right) {
    return call("tensor_cosine_similarity", left, right);
  }

  public static Column aggSum(Column t) {
    return call("tensor_agg_sum", t);
  }

  public static Column aggMean(Column t) {
    return call("tensor_agg_mean", t);
  }

  public static Column aggVariance(Column t) {
    return call("tensor_agg_variance", t);
  }

  public static Column aggMin(Column t) {
    return call("tensor_agg_min", t);
  }

  public static Column aggMax(Column t) {
    return call("tensor_agg_max", t);
  }

  public static Column decodeImage(Column file) {
    return call("tensor_decode_image", file);
  }

  public static Column decodeImage(Column file, ImageMode mode) {
    return call("tensor_decode_image", file, mode);
  }

  public static Column decodeImage(Column file, ImageMode mode, boolean upright) {
    return call("tensor_decode_image", file, mode, upright);
  }

  public static Column tryDecodeImage(Column file) {
    return call("try_tensor_decode_image", file);
  }

  public static Column tryDecodeImage(Column file, ImageMode mode) {
    return call("try_tensor_decode_image", file, mode);
  }

  public static Column tryDecodeImage(Column file, ImageMode mode, boolean upright) {
    return call("try_tensor_decode_image", file, mode, upright);
  }

  /** Encodes as PNG. */
  public static Column encodeImage(Column image) {
    return call("tensor_encode_image", image);
  }

  public static Column encodeImage(Column image, String format) {
    return call("tensor_encode_image", image, format);
  }

  public static Column encodeImage(Column image, String format, int quality) {
    return call("tensor_encode_image", image, format, quality);
  }

  public static Column resizeImage(Column image, int shorterSide) {
    return call("tensor_resize_image", image, shorterSide);
  }

  public static Column resizeImage(Column image, int height, int width) {
    return call("tensor_resize_image", image, height, width);
  }

  public static Column resizeImage(Column image, int height, int width, Interpolation method) {
    return call("tensor_resize_image", image, height, width, method);
  }

  public static Column cropImage(Column image, int height, int width) {
    return call("tensor_crop_image", image, height, width);
  }

  public static Column cropImage(Column image, int height, int width, int top, int left) {
    return call("tensor_crop_image", image, height, width, top, left);
  }

  public static Column get(Column t, Column... indices) {
    return call("tensor_get", Stream.concat(Stream.of(t), Arrays.stream(indices)).toArray());
  }

  public static Column concat(int axis, Column... tensors) {
    return call("tensor_concat", Stream.concat(Arrays.stream(tensors), Stream.of(axis)).toArray());
  }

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
