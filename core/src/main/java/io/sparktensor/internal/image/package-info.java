/** Decodes, encodes and reshapes images. */
@NullMarked
package io.sparktensor.internal.image;

import org.jspecify.annotations.NullMarked;
