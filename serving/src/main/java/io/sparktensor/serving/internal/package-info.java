/** The server's insides. */
@NullMarked
package io.sparktensor.serving.internal;

import org.jspecify.annotations.NullMarked;
