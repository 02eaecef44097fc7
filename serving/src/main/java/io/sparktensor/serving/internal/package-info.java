/** The server's routes, request parsing and limits. Not API. */
@NullMarked
package io.sparktensor.serving.internal;

import org.jspecify.annotations.NullMarked;
