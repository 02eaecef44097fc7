/** Settings, files, task environments and shared values of a Spark session. */
@NullMarked
package io.sparktensor.spark.internal.session;

import org.jspecify.annotations.NullMarked;
