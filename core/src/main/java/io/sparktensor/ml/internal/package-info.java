/** Not API: how the other modules see inside a preprocessor. */
@NullMarked
package io.sparktensor.ml.internal;

import org.jspecify.annotations.NullMarked;
