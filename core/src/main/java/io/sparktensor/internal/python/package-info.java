/** Runs the Python functions of saved models in supervised processes. */
@NullMarked
package io.sparktensor.internal.python;

import org.jspecify.annotations.NullMarked;
