/** Batch UDFs. */
@NullMarked
package io.sparktensor.spark.internal.map;

import org.jspecify.annotations.NullMarked;
