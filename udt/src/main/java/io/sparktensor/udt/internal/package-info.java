/** Not API: column hints. */
@NullMarked
package io.sparktensor.udt.internal;

import org.jspecify.annotations.NullMarked;
