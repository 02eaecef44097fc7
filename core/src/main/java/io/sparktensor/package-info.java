/** Tensors and batches of them. Nothing here needs Spark. */
@NullMarked
package io.sparktensor;

import org.jspecify.annotations.NullMarked;
