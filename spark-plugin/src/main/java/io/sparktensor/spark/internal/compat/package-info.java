/** Wraps what differs between Spark releases, and the internals of its scheduler and rows. */
@NullMarked
package io.sparktensor.spark.internal.compat;

import org.jspecify.annotations.NullMarked;
