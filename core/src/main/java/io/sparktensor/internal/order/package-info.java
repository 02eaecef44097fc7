/**
 * The order of a dataset's rows in an epoch. It is a pure function of the block sizes, the seed and
 * the options, and reads no file.
 */
@NullMarked
package io.sparktensor.internal.order;

import org.jspecify.annotations.NullMarked;
