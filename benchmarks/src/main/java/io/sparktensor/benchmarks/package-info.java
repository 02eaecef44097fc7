/** Speed and memory, as ratios within one run. */
@NullMarked
package io.sparktensor.benchmarks;

import org.jspecify.annotations.NullMarked;
