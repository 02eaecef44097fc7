/** Conversions between tensor columns and Spark's own types. */
@NullMarked
package io.sparktensor.spark.internal.convert;

import org.jspecify.annotations.NullMarked;
