/** Snapshots: their manifest, the order of their epochs, and how their blocks are fetched. */
@NullMarked
package io.sparktensor.internal.snapshot;

import org.jspecify.annotations.NullMarked;
