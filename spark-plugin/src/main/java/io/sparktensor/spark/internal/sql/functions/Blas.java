package io.sparktensor.spark.internal.sql.functions;

import dev.ludovic.netlib.blas.BLAS;
import io.sparktensor.internal.tensor.MatMul;
import io.sparktensor.internal.tensor.TensorView;

/**
 * Matrix products by the BLAS that comes with Spark's MLlib, which is native where one is
 * installed.
 */
final class Blas {
  private Blas() {}

  /** BLAS is column-major, so it is asked for the transposed product: right times left. */
  static TensorView multiply(TensorView left, TensorView right) {
    return MatMul.of(
        left,
        right,
        (m, k, n, a, aAt, b, bAt, out, outAt) ->
            BLAS.getInstance().sgemm("N", "N", n, m, k, 1, b, bAt, n, a, aAt, k, 0, out, outAt, n),
        (m, k, n, a, aAt, b, bAt, out, outAt) ->
            BLAS.getInstance().dgemm("N", "N", n, m, k, 1, b, bAt, n, a, aAt, k, 0, out, outAt, n));
  }
}
