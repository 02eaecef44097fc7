/** Not API: everything under an {@code internal} package may change in any release. */
@NullMarked
package io.sparktensor.internal;

import org.jspecify.annotations.NullMarked;
