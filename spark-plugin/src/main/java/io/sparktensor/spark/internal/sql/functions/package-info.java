/** The catalog of SQL functions. */
@NullMarked
package io.sparktensor.spark.internal.sql.functions;

import org.jspecify.annotations.NullMarked;
