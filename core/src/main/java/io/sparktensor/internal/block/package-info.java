/** Blocks of rows in Arrow's columns: how they are built, written, exchanged and spooled. */
@NullMarked
package io.sparktensor.internal.block;

import org.jspecify.annotations.NullMarked;
