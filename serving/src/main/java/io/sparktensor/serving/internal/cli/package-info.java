/** The command line of {@code bin/serve}. */
@NullMarked
package io.sparktensor.serving.internal.cli;

import org.jspecify.annotations.NullMarked;
