/**
 * Parquet files, Delta tables and Hugging Face's folders, opened in place. Their identities, blocks
 * and sizes are those of Python's {@code _storage}, since states go from one language to the other.
 */
@NullMarked
package io.sparktensor.internal.table;

import org.jspecify.annotations.NullMarked;
