/** Every use of Spark's internals, which managed runtimes are free to change. */
@NullMarked
package io.sparktensor.spark.internal.catalyst;

import org.jspecify.annotations.NullMarked;
