/** The loader's stages, from blocks to batches in host memory. */
@NullMarked
package io.sparktensor.internal.load;

import org.jspecify.annotations.NullMarked;
