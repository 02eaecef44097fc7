"""Decodes, resamples and crops sound."""
