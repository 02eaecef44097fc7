/**
 * Tensor columns, batch UDFs and loaders for Spark. Start at {@link io.sparktensor.spark.Tensors}.
 */
@NullMarked
package io.sparktensor.spark;

import org.jspecify.annotations.NullMarked;
