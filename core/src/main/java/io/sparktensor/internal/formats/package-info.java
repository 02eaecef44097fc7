/** Other people's file formats. Refusals here leave naming the file to the caller. */
@NullMarked
package io.sparktensor.internal.formats;

import org.jspecify.annotations.NullMarked;
