/** Whole programs, which use nothing but the public API. */
@NullMarked
package io.sparktensor.examples;

import org.jspecify.annotations.NullMarked;
