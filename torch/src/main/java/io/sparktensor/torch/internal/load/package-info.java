/** The last stage of a loader: staged batches as DJL arrays. */
@NullMarked
package io.sparktensor.torch.internal.load;

import org.jspecify.annotations.NullMarked;
