"""A model that a batch UDF loads for itself, in Spark's Python worker."""

from pathlib import Path

import numpy as np
import spark_tensor as st
from helpers import as_lists

MODEL = str(Path(__file__).parents[1] / "stored/0.2.0/steps")


def test_a_worker_loads_a_model(spark):
    address = f"file:{MODEL}"

    class Scoring:
        def __init__(self):
            self.model = st.load_model(address)

        def __call__(self, batch):
            return self.model.predict(batch)

    pictures = np.arange(96, dtype=np.uint8).reshape(2, 4, 4, 3)
    df = st.from_numpy(spark, {"picture": pictures, "ids": [np.array([1, 2, 3]), np.array([4])]})
    answer = st.to_numpy(st.map_batches(df, Scoring))
    assert np.allclose(answer["corner"], pictures[:, 1, 1])
    assert as_lists(answer["sums"]) == [[1, 3, 6], [4]]
