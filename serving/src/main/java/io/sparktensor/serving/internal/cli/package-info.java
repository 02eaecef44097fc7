/** The command line of {@code spark-tensor serve}. */
@NullMarked
package io.sparktensor.serving.internal.cli;

import org.jspecify.annotations.NullMarked;
