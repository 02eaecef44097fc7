/** Loads snapshots into DJL batches, with no Spark. */
@NullMarked
package io.sparktensor.torch.snapshot;

import org.jspecify.annotations.NullMarked;
