"""Loaders: from blocks to batches on a device. It needs no PySpark."""
