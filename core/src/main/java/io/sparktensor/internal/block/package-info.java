/** Rows at rest, as blocks of columns, and the orders in which they are read. */
@NullMarked
package io.sparktensor.internal.block;

import org.jspecify.annotations.NullMarked;
