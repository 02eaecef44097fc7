/** The Catalyst expressions that run a kernel on cells. */
@NullMarked
package io.sparktensor.spark.internal.sql.expressions;

import org.jspecify.annotations.NullMarked;
