/** Tensor columns to and from Arrow's canonical layouts. */
@NullMarked
package io.sparktensor.internal.arrow;

import org.jspecify.annotations.NullMarked;
