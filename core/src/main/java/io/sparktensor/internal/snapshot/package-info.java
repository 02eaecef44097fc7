/** Opened data: a snapshot's manifest, the order of epochs, and how blocks are fetched. */
@NullMarked
package io.sparktensor.internal.snapshot;

import org.jspecify.annotations.NullMarked;
