/** Batching and collation, shared by batch UDFs and loaders. */
@NullMarked
package io.sparktensor.internal.column;

import org.jspecify.annotations.NullMarked;
