/**
 * Tables that are opened in place: Parquet files, Delta tables and Hugging Face's folders. {@code
 * TableFormats} recognizes a format and returns its {@code StoredTable}, which reads files through
 * a {@code ListableFolder}. Identities, blocks and sizes must equal those of Python's {@code
 * _storage}, since resume states move between the languages.
 */
@NullMarked
package io.sparktensor.internal.table;

import org.jspecify.annotations.NullMarked;
