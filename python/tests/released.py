"""Observes a loader's batches and states in the form of released-batches.json.

That file was written by release 0.1.0, which collated in the JVM from Spark's rows. It never changes.
"""

import hashlib
import json
import random

import numpy as np
import spark_tensor as st


def describe_batch(value):
    """Returns all that a user can see of a batch."""
    if isinstance(value, dict):
        return {name: describe_batch(each) for name, each in value.items()}
    if isinstance(value, st.Ragged):
        return ["ragged", *map(describe_batch, (value.values, value.offsets, value.shapes))]
    if isinstance(value, st.Padded):
        return ["padded", *map(describe_batch, (*value, value.lengths))]
    if isinstance(value, list | tuple):
        return [type(value).__name__, *map(describe_batch, value)]
    if isinstance(value, np.ndarray):
        return [str(value.dtype), value.shape, value.flags.writeable, repr(value.tolist())]
    if hasattr(value, "schema"):
        # Arrow for Java had its own name for the child of a list.
        return [str(value.schema).replace("$data$", "element"), repr(value.to_pydict())]
    return repr(value)


def add_noise(row):
    return {"noise": np.float64(random.random())}


def observe(df, case, resume=None):
    """Returns, for each worker, each batch of epoch 1 as its ids, its values and its state."""
    options = dict(case["options"], resume=resume)
    if options.pop("transform", None):
        options |= {"transform": add_noise, "threads": 1}

    def read(batches):
        return [
            (np.asarray(batch["id"]).tolist(), describe_batch(batch), batches.state())
            for batch in batches
        ]

    if not case["workers"]:
        return [read(st.iter_batches(df, epoch=1, **options))]
    return st.run_workers(
        df, lambda w: read(w.epoch(1)), num_workers=case["workers"], use_torch=False, **options
    )


def digest(workers):
    text = json.dumps([[values for _, values, _ in batches] for batches in workers])
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def tables(spark, columns, folder):
    """Gives Spark's rows in three partitions, and a file for the direct scan."""
    rows = spark.range(0, 61, 1, 3)
    rows.selectExpr(*columns["scanned"]).coalesce(1).write.parquet(folder)
    return {
        "rows": rows.selectExpr(*columns["scanned"], *columns["others"]),
        "file": spark.read.parquet(folder),
    }
