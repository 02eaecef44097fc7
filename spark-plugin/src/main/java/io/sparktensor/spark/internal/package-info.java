/** Not API: what the plugin's parts share. */
@NullMarked
package io.sparktensor.spark.internal;

import org.jspecify.annotations.NullMarked;
