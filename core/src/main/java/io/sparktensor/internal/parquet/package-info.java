/** Decodes Parquet pages, run by run and not element by element. It needs no Hadoop. */
@NullMarked
package io.sparktensor.internal.parquet;

import org.jspecify.annotations.NullMarked;
