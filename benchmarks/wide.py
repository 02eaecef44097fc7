"""Times the calls that once cost by the column: python benchmarks/wide.py"""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
import spark_tensor as st
from pyspark.sql import SparkSession


def timed(label: str, call: Callable[..., Any], *arguments: Any) -> Any:
    start = time.perf_counter()
    result = call(*arguments)
    print(f"| {label} | {time.perf_counter() - start:.1f} s |", flush=True)
    return result


def main() -> None:
    builder = SparkSession.builder.master("local[2]").config("spark.driver.host", "127.0.0.1")
    spark = st.configure(builder.config("spark.ui.enabled", "false")).getOrCreate()
    small = st.from_numpy(spark, {"x": np.ones((4, 3))})
    st.to_numpy(small), st.describe(small)
    for name, shape in {"numbers": (4,), "tensors": (4, 3)}.items():
        columns = {f"c{i}": np.full(shape, i, np.float32) for i in range(5000)}
        wide = timed(f"from_numpy, 5,000 columns of {name}", st.from_numpy, spark, columns)
        back = timed(f"to_numpy, 5,000 columns of {name}", st.to_numpy, wide)
        assert all(np.array_equal(back[each], columns[each]) for each in columns)
    long = st.from_numpy(spark, {f"c{i}": np.ones((50_000, 3), np.float32) for i in range(20)})
    assert len(timed("describe, 50,000 rows of 20 columns", st.describe, long)) == 20


if __name__ == "__main__":
    main()
