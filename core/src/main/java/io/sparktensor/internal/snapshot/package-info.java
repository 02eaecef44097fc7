/** The snapshot format: its manifest, and the writer of its block files. */
@NullMarked
package io.sparktensor.internal.snapshot;

import org.jspecify.annotations.NullMarked;
