package io.sparktensor.spark.internal.sql.functions;

import io.sparktensor.DType;
import io.sparktensor.ImageMode;
import io.sparktensor.Interpolation;
import io.sparktensor.TensorException;
import io.sparktensor.TensorKind;
import io.sparktensor.TensorSpec;
import io.sparktensor.internal.image.Geometry;
import io.sparktensor.internal.image.ImageDecoder;
import io.sparktensor.internal.image.ImageEncoder;
import io.sparktensor.internal.image.Pixels;
import io.sparktensor.internal.tensor.Cells;
import io.sparktensor.internal.tensor.TensorView;
import io.sparktensor.spark.internal.sql.expressions.Argument;
import java.util.List;
import java.util.function.UnaryOperator;
import org.apache.spark.sql.types.DataTypes;

/** Functions on images, which are {@code [height, width, channels]} or {@code [height, width]}. */
final class ImageFunctions {
  private static final String IMAGE = "tensor(array(array(0, 40), array(80, 120)), 'uint8')";
  private static final int DEFAULT_QUALITY = 90;

  private ImageFunctions() {}

  static List<FunctionDefinition> all() {
    return List.of(
        new FunctionDefinition(
            "tensor_decode_image(file[, mode[, upright]])",
            "Decodes a JPEG, PNG, WebP, TIFF, GIF or BMP to a ragged tensor of [height, width, channels]. The mode is rgb (the default), gray, gray_alpha, rgba, unchanged or index. If upright is false, the EXIF orientation is ignored.",
            "tensor_shape(tensor_decode_image(tensor_encode_image(" + IMAGE + "))) => [2, 2, 3]",
            call -> decode(call, false)),
        new FunctionDefinition(
            "try_tensor_decode_image(file[, mode[, upright]])",
            "Works like tensor_decode_image, but returns null for a file that cannot be decoded.",
            "try_tensor_decode_image(X'FFD8FF') IS NULL => true",
            call -> decode(call, true)),
        new FunctionDefinition(
            "tensor_encode_image(image[, format[, quality]])",
            "Encodes as png, the default, or as jpeg with a quality from 1 to 100, by default 90.",
            "hex(substring(tensor_encode_image(" + IMAGE + ", 'jpeg'), 1, 2)) => FFD8",
            ImageFunctions::encode),
        new FunctionDefinition(
            "tensor_resize_image(image, height[, width[, method]])",
            "Resizes to a height and a width, which gives a fixed column. The method is bilinear (the default), bicubic or nearest. Given only one length, it resizes the shorter side to that and keeps the proportions.",
            "tensor_resize_image(" + IMAGE + ", 1, 2) => uint8[1,2] [[40, 80]]",
            ImageFunctions::resize),
        new FunctionDefinition(
            "tensor_crop_image(image, height, width[, top, left])",
            "Crops to a height and a width, which gives a fixed column. Without top and left, it takes the centre.",
            "tensor_crop_image(" + IMAGE + ", 1, 2, 1, 0) => uint8[1,2] [[80, 120]]",
            ImageFunctions::crop));
  }

  private static Argument decode(FunctionCall call, boolean lenient) {
    ImageMode mode = call.choice(1, ImageMode.RGB);
    boolean upright = call.flag(2, true);
    TensorSpec spec =
        TensorSpec.of(TensorKind.RAGGED)
            .withShape(
                TensorSpec.ANY, TensorSpec.ANY, Pixels.channels(mode).orElse(TensorSpec.ANY));
    return call.tensorOf(
        mode == ImageMode.UNCHANGED ? spec : spec.withDType(DType.UINT8),
        List.of(call.binary(0)),
        files -> {
          try {
            return Cells.encode(ImageDecoder.decode((byte[]) files[0], mode, upright));
          } catch (TensorException e) {
            if (lenient) {
              return null;
            }
            throw e;
          }
        });
  }

  private enum Encoding {
    PNG,
    JPEG,
    JPG
  }

  private static Argument encode(FunctionCall call) {
    if (call.choice(1, Encoding.PNG) == Encoding.PNG) {
      if (call.size() > 2) {
        throw new TensorException("A PNG has no quality. Leave it out, or use 'jpeg'.");
      }
      return call.inspect(DataTypes.BinaryType, ImageEncoder::png);
    }
    int quality = call.integer(2, DEFAULT_QUALITY);
    ImageEncoder.checkQuality(quality);
    return call.inspect(DataTypes.BinaryType, image -> ImageEncoder.jpeg(image, quality));
  }

  private static Argument resize(FunctionCall call) {
    int height = call.integer(1, 0);
    int width = call.integer(2, height);
    Geometry.checkSize(height, width);
    if (call.size() == 2) {
      FunctionCall.UnaryOp<TensorView> op =
          image -> Geometry.resize(image, height, Interpolation.BILINEAR);
      return call.spec(0).kind() == TensorKind.FIXED
          ? call.map(UnaryOperator.identity(), op)
          : sized(call, TensorSpec.ANY, TensorSpec.ANY, op);
    }
    Interpolation method = call.choice(3, Interpolation.BILINEAR);
    return sized(call, height, width, image -> Geometry.resize(image, height, width, method));
  }

  private static Argument crop(FunctionCall call) {
    int height = call.integer(1, 0);
    int width = call.integer(2, 0);
    Geometry.checkSize(height, width);
    if (call.size() == 3) {
      return sized(call, height, width, image -> Geometry.crop(image, height, width));
    }
    if (call.size() == 4) {
      throw new TensorException(
          "A crop has a top and no left. Give both, or neither for the centre.");
    }
    int top = call.integer(3, 0);
    int left = call.integer(4, 0);
    return sized(call, height, width, image -> Geometry.crop(image, height, width, top, left));
  }

  /** Returns images of a given size: a fixed column, unless that or their channels vary. */
  private static Argument sized(
      FunctionCall call, int height, int width, FunctionCall.UnaryOp<TensorView> op) {
    TensorSpec input = call.spec(0);
    int[] shape = input.shape().orElse(null);

    if (shape != null) {
      if (shape.length < 2 || shape.length > 3) {
        throw call.refusal(
            0, "an image, not " + input.signature(), "Reshape it to [height, width, channels].");
      }
      shape[0] = height;
      shape[1] = width;
    }
    return call.mapToShape(
        shape, height == TensorSpec.ANY ? TensorKind.RAGGED : TensorKind.FIXED, op);
  }
}
