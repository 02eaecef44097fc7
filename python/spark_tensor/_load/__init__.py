"""Loaders: from blocks to batches on a device. It needs no PySpark.

A `WorkerShard` knows where one rank's rows are: in a dataset, a spool or a stream. For each epoch
it gives a `BatchSampler`, which plans the batches as `GatherTask`s. An `EpochPipeline` gathers,
collates and transfers those on threads, and the user loops over the result in `Data`.
"""
