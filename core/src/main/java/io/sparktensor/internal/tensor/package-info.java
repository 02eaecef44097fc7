/** What a tensor is made of: storage, the cell format and the kernels. */
@NullMarked
package io.sparktensor.internal.tensor;

import org.jspecify.annotations.NullMarked;
