/** Batch prediction, and saved models on Hadoop file systems. */
@NullMarked
package io.sparktensor.spark.internal.ml;

import org.jspecify.annotations.NullMarked;
