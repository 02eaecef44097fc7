/** What differs between Sparks, and the few internals of its scheduler and rows that all share. */
@NullMarked
package io.sparktensor.spark.internal.compat;

import org.jspecify.annotations.NullMarked;
