/** Decodes tensors from Parquet pages, run by run and not element by element. */
@NullMarked
package io.sparktensor.spark.internal.source.parquet;

import org.jspecify.annotations.NullMarked;
