/** Preprocessors as Spark ML stages, whose fitted form also runs with no Spark. They need MLlib. */
@NullMarked
package io.sparktensor.spark.ml;

import org.jspecify.annotations.NullMarked;
