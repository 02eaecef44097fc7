/** Writes snapshots, and scans them in parallel. */
@NullMarked
package io.sparktensor.spark.internal.source.snapshot;

import org.jspecify.annotations.NullMarked;
