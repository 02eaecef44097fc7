/** The two column types. Their class names are part of the stored format. */
@NullMarked
package io.sparktensor.udt;

import org.jspecify.annotations.NullMarked;
