/** Spark's values into the columns of blocks, and back. */
@NullMarked
package io.sparktensor.spark.internal.source.values;

import org.jspecify.annotations.NullMarked;
