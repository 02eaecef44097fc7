/** Conversions between tensor columns and Spark's own types. */
@NullMarked
package io.sparktensor.spark.internal.sql.convert;

import org.jspecify.annotations.NullMarked;
