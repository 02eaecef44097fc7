/** Fitted preprocessing, saved models and request batching, with no Spark and no DJL. */
@NullMarked
package io.sparktensor.ml;

import org.jspecify.annotations.NullMarked;
