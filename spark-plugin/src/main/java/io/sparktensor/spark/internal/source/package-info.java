/**
 * The data sources {@code tensor} and {@code tensor-images}. The first is a {@code FileFormat}, so
 * Spark lists and commits its files. It reads each {@code Format} through a {@code DataFile} and
 * writes it through a {@code Sink}.
 */
@NullMarked
package io.sparktensor.spark.internal.source;

import org.jspecify.annotations.NullMarked;
