/** Rows from Spark for the loaders, on executors and on the driver. */
@NullMarked
package io.sparktensor.spark.internal.train;

import org.jspecify.annotations.NullMarked;
