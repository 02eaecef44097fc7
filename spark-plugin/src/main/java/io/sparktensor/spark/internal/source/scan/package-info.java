/** A query's rows for the loaders: straight from Parquet pages, or from Spark's rows. */
@NullMarked
package io.sparktensor.spark.internal.source.scan;

import org.jspecify.annotations.NullMarked;
