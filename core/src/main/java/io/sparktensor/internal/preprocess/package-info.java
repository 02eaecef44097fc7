/** The steps of a {@code Preprocessor}, and how they are fitted. Their JSON is a stored format. */
@NullMarked
package io.sparktensor.internal.preprocess;

import org.jspecify.annotations.NullMarked;
