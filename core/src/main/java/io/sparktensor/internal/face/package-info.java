/** Where internal values meet the public classes that users' code sees them as. */
@NullMarked
package io.sparktensor.internal.face;

import org.jspecify.annotations.NullMarked;
