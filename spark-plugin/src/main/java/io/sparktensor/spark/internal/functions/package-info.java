/** The catalog of SQL functions. */
@NullMarked
package io.sparktensor.spark.internal.functions;

import org.jspecify.annotations.NullMarked;
