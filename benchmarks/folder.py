"""Reads 100,000 small files in 100 folders, beside Spark's own source: python benchmarks/folder.py"""

import tempfile
import time
from pathlib import Path
from typing import Any

import spark_tensor as st
from pyspark.sql import SparkSession

FILES, BYTES = 100_000, 1000
QUIET: dict[str, Any] = {"spark.ui.enabled": "false", "spark.ui.showConsoleProgress": "false"}


def main(folder: str) -> None:
    for n in range(FILES):
        file = Path(folder, f"class-{n % 100}", f"{n}.jpg")
        file.parent.mkdir(exist_ok=True)
        file.write_bytes(bytes(BYTES))
    builder = SparkSession.builder.master("local[2]").config("spark.driver.host", "127.0.0.1")
    spark = st.configure(builder.config(map=QUIET)).getOrCreate()
    plain = spark.read.format("binaryFile").option("recursiveFileLookup", "true")
    readers = {
        "read_images": lambda: st.read_images(spark, folder).select("image"),
        "binaryFile": lambda: plain.load(folder).selectExpr("content AS image"),
    }
    for name, read in [*readers.items()] * 2:
        start = time.perf_counter()
        assert read().selectExpr("sum(length(image))").collect()[0][0] == FILES * BYTES
        print(f"| {name} | {time.perf_counter() - start:.1f} s |", flush=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
