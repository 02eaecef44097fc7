/**
 * The {@code tensor} data source. As a {@code FileFormat}, it leaves listing and committing to
 * Spark.
 */
@NullMarked
package io.sparktensor.spark.internal.source;

import org.jspecify.annotations.NullMarked;
