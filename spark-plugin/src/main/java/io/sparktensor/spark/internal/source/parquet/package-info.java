/** Parquet files on Hadoop's file systems, and the options for writing them. */
@NullMarked
package io.sparktensor.spark.internal.source.parquet;

import org.jspecify.annotations.NullMarked;
