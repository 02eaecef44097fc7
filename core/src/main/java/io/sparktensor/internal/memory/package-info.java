/** Native memory: where it comes from, and its reuse. */
@NullMarked
package io.sparktensor.internal.memory;

import org.jspecify.annotations.NullMarked;
