package io.sparktensor.internal.tensor;

import io.sparktensor.DType;
import io.sparktensor.TensorException;
import java.util.Arrays;
import java.util.List;
import java.util.stream.IntStream;

/** NumPy's {@code matmul}: vectors become matrices, and leading axes broadcast. */
public final class MatMul {
  /** Multiplies one row-major [m, k] by one [k, n], each at an offset of its array. */
  public interface Gemm<A> {
    void multiply(int m, int k, int n, A left, int leftAt, A right, int rightAt, A out, int outAt);
  }

  /** A stack of products of an [m, k] by an [k, n] matrix, with {@code size} elements in all. */
  private record Products(int m, int k, int n, int size) {
    <A> A run(Gemm<A> gemm, A left, A right, A out) {
      for (int i = 0; i < size / (m * n); i++) {
        gemm.multiply(m, k, n, left, i * m * k, right, i * k * n, out, i * m * n);
      }
      return out;
    }
  }

  private MatMul() {}

  /** Floats go to the given BLAS; integers wrap, which no BLAS does. */
  public static TensorView of(
      TensorView left, TensorView right, Gemm<float[]> floats, Gemm<double[]> doubles) {
    int leftRank = left.rank();
    int rightRank = right.rank();
    if (leftRank == 0
        || rightRank == 0
        || left.shape()[leftRank - 1] != right.shape()[Math.max(0, rightRank - 2)]) {
      throw new TensorException(
          "Cannot multiply %s by %s as matrices. The first's last axis must match the second's last but one; transpose or reshape one."
              .formatted(left, right));
    }
    DType dtype = Arithmetic.promote(List.of(left.dtype(), right.dtype()));
    TensorView a = Cast.of(leftRank == 1 ? Rearrange.unsqueeze(left, 0) : left, dtype);
    TensorView b = Cast.of(rightRank == 1 ? Rearrange.unsqueeze(right, 1) : right, dtype);
    TensorView product = multiply(a, b, floats, doubles);
    product = leftRank == 1 ? Rearrange.squeeze(product, -2) : product;
    return rightRank == 1 ? Rearrange.squeeze(product, -1) : product;
  }

  private static TensorView multiply(
      TensorView a, TensorView b, Gemm<float[]> floats, Gemm<double[]> doubles) {
    int[] stack =
        Shapes.broadcast(
            Arrays.copyOf(a.shape(), a.rank() - 2), Arrays.copyOf(b.shape(), b.rank() - 2));
    int m = a.shape()[a.rank() - 2];
    int k = a.shape()[a.rank() - 1];
    int n = b.shape()[b.rank() - 1];
    TensorView result = TensorView.allocate(a.dtype(), withMatrix(stack, m, n));
    if (result.size() == 0 || k == 0) {
      return result;
    }
    TensorView left = a.broadcast(withMatrix(stack, m, k));
    TensorView right = b.broadcast(withMatrix(stack, k, n));
    int size = result.size();
    Products products = new Products(m, k, n, size);
    if (!a.dtype().isFloating()) {
      long[] out =
          products.run(
              MatMul::integers,
              JavaArrays.toLongs(left),
              JavaArrays.toLongs(right),
              new long[size]);
      KernelBuffers.write(a.dtype(), out, result.buffer(), 0, size);
      return result;
    }
    Object out =
        a.dtype() == DType.FLOAT64
            ? products.run(
                doubles, JavaArrays.toDoubles(left), JavaArrays.toDoubles(right), new double[size])
            : products.run(
                floats,
                JavaArrays.toFlat(left, float[].class),
                JavaArrays.toFlat(right, float[].class),
                new float[size]);
    return Cast.rounded(JavaArrays.fromFlat(out, result.shape()), a.dtype());
  }

  private static void integers(
      int m,
      int k,
      int n,
      long[] left,
      int leftAt,
      long[] right,
      int rightAt,
      long[] out,
      int outAt) {
    for (int row = 0; row < m; row++) {
      for (int inner = 0; inner < k; inner++) {
        long factor = left[leftAt + row * k + inner];
        for (int column = 0; column < n; column++) {
          out[outAt + row * n + column] += factor * right[rightAt + inner * n + column];
        }
      }
    }
  }

  private static int[] withMatrix(int[] stack, int rows, int columns) {
    return IntStream.concat(Arrays.stream(stack), IntStream.of(rows, columns)).toArray();
  }
}
