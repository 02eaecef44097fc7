/** The JVM's half of the Python package. The two are released together, so nothing here is API. */
@NullMarked
package io.sparktensor.spark.internal.python;

import org.jspecify.annotations.NullMarked;
