"""Our Python package, and plain PySpark, in a session that has no jar of ours."""

import functools
import os
import sys

import contest
import prediction
import with_pyspark
from with_pyspark import FOLDER, SCALE, WORKLOAD, tuned

if __name__ == "__main__":
    os.environ["PYSPARK_PYTHON"] = sys.executable
    spark = with_pyspark.builder().getOrCreate()
    if WORKLOAD in contest.CELLS:
        # Each job of ours has Spark's batches as its yardstick has them.
        contest.serve(
            {
                "map": functools.partial(with_pyspark.map_, tuned(spark, "1m")),
                "untouched": functools.partial(with_pyspark.untouched, spark),
                "snapshot": functools.partial(with_pyspark.snapshot, tuned(spark, "4m")),
                "cells": functools.partial(with_pyspark.cells, spark),
                "mds": functools.partial(with_pyspark.mds, spark),
            }
        )
    else:
        contest.serve(prediction.Model(spark, WORKLOAD, FOLDER, SCALE).jobs())
