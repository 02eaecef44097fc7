/** Prepares a network's arguments, and learns its outputs from trial runs. Not API. */
@NullMarked
package io.sparktensor.ml.internal;

import org.jspecify.annotations.NullMarked;
