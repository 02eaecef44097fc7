/** Batches of DJL arrays on a device. Nothing here needs Spark. */
@NullMarked
package io.sparktensor.torch;

import org.jspecify.annotations.NullMarked;
