/** Batch UDFs. */
@NullMarked
package io.sparktensor.spark.internal.udf;

import org.jspecify.annotations.NullMarked;
