/** An inference server for a saved model, which speaks the Open Inference Protocol over REST. */
@NullMarked
package io.sparktensor.serving;

import org.jspecify.annotations.NullMarked;
