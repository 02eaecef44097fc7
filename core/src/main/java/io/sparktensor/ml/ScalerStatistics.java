package io.sparktensor.ml;

import io.sparktensor.Tensor;

/**
 * What a scaler found in a column. Each tensor is float64, and has the shape of a row or, if the
 * scaler had an axis, one value for each channel.
 *
 * @param mean the mean
 * @param std the population's standard deviation
 * @param min the least value
 * @param max the greatest value
 */
public record ScalerStatistics(Tensor mean, Tensor std, Tensor min, Tensor max) {}
