/** Spark's types and values in core's terms. */
@NullMarked
package io.sparktensor.spark.internal.schema;

import org.jspecify.annotations.NullMarked;
