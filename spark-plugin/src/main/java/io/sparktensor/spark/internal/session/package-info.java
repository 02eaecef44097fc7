/** What a session lends to a job: its settings, its file systems and room for shared values. */
@NullMarked
package io.sparktensor.spark.internal.session;

import org.jspecify.annotations.NullMarked;
