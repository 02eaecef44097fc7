/**
 * Decodes Parquet pages in runs of values, for tables, the data source and the direct scan. It
 * needs no Hadoop. {@code Footer} describes a file, and {@code RowGroupReader} opens its columns.
 */
@NullMarked
package io.sparktensor.internal.parquet;

import org.jspecify.annotations.NullMarked;
