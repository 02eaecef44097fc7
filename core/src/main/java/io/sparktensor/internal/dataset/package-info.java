/** Opened snapshots and tables, mixes of them, and the local cache of their blocks. */
@NullMarked
package io.sparktensor.internal.dataset;

import org.jspecify.annotations.NullMarked;
