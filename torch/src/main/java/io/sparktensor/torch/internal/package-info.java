/** Not API: the DJL adapter, devices and page-locked memory. */
@NullMarked
package io.sparktensor.torch.internal;

import org.jspecify.annotations.NullMarked;
