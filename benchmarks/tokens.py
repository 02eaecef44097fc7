"""Times tokenize beside the library's own batch call: python benchmarks/tokens.py [--no-jar]

Both have two cores, and take turns. The library has its texts in a list, and Spark reads Parquet.
"""

import argparse
import functools
import gc
import itertools
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import spark_tensor as st
import transformers
from pyspark.sql import DataFrame, SparkSession
from texts import mixed_texts

# The second call computes no offsets. Java's binding has no such call.
CORES, CALLS = 2, ("encode_batch", "encode_batch_fast")


def session(has_jar: bool) -> SparkSession:
    os.environ["PYSPARK_PYTHON"] = sys.executable
    builder = SparkSession.builder.master(f"local[{CORES}]").config("spark.ui.enabled", "false")
    builder.config("spark.driver.host", "127.0.0.1").config("spark.ui.showConsoleProgress", "false")
    if has_jar:
        # Building the project has fetched these.
        djl = Path.home() / ".m2/repository/ai/djl"
        jars = ["api/0.36.0/api-0.36.0.jar", "huggingface/tokenizers/0.36.0/tokenizers-0.36.0.jar"]
        st.configure(builder.config("spark.jars", ",".join(str(djl / jar) for jar in jars)))
    return builder.getOrCreate()


def in_java(df: DataFrame, name: str) -> DataFrame:
    spark: Any = df.sparkSession
    loader = spark._jvm.Thread.currentThread().getContextClassLoader()
    stage = loader.loadClass("io.sparktensor.spark.ml.TextTokenizer").newInstance()
    return DataFrame(stage.setInputCol("text").setTokenizer(name).transform(df._jdf), spark)


def by_library(call: Any, texts: list[str]) -> Iterator[list[int]]:
    for at in range(0, len(texts), 1000):
        yield from (each.ids for each in call(texts[at : at + 1000]))


def count_tokens(call: Any, texts: list[str]) -> int:
    return sum(map(len, by_library(call, texts)))


def require_same(df: DataFrame, expected: list[list[int]]) -> None:
    found = st.to_numpy(df.select("id", "input_ids"))
    rows = [expected[at] for at in found["id"]]
    assert sorted(found["id"]) == list(range(len(expected)))
    assert np.diff(found["input_ids"].offsets).tolist() == list(map(len, rows))
    assert found["input_ids"].values.tolist() == list(itertools.chain.from_iterable(rows))


def main(folder: str) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-jar", action="store_true")
    parser.add_argument("--tokenizer", default="distilbert/distilgpt2")
    parser.add_argument("--rows", type=int, default=24_000)
    parser.add_argument("--passes", type=int, default=3)
    options = parser.parse_args()
    os.environ["RAYON_NUM_THREADS"] = str(CORES)

    texts = mixed_texts(options.rows)
    table = pa.table({"id": np.arange(len(texts)), "text": texts})
    for part in range(CORES):
        pq.write_table(table.take(np.arange(part, len(texts), CORES)), f"{folder}/{part}.parquet")
    tokenizer = transformers.AutoTokenizer.from_pretrained(options.tokenizer).backend_tokenizer
    tokenizer.no_truncation()
    tokenizer.no_padding()
    expected = list(by_library(tokenizer.encode_batch, texts))
    # The list is for the check, and a collection that walked it would slow the library's turns.
    gc.freeze()
    # Executors would inherit it, where each task has one core.
    del os.environ["RAYON_NUM_THREADS"]

    df = session(not options.no_jar).read.parquet(folder)
    frames = {"st.tokenize": st.tokenize(df, "text", options.tokenizer)}
    if not options.no_jar:
        frames["Java"] = in_java(df, options.tokenizer)
    runs: dict[str, Callable[[], object]] = {
        name: functools.partial(count_tokens, getattr(tokenizer, name), texts) for name in CALLS
    }
    for name, frame in frames.items():
        require_same(frame, expected)
        runs[name] = frame.write.format("noop").mode("overwrite").save

    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for _, name in itertools.product(range(options.passes), runs):
        start = time.perf_counter()
        runs[name]()
        seconds[name].append(time.perf_counter() - start)
    tokens = sum(map(len, expected))
    print(f"{len(texts):,} texts, {table['text'].nbytes / 1e6:.0f} MB, {tokens:,} tokens")
    for name, own in seconds.items():
        median, each = statistics.median(own), " ".join(f"{n:.2f}" for n in own)
        ratios = " | ".join(f"{statistics.median(seconds[call]) / median:.2f}" for call in CALLS)
        print(f"| {name} | {tokens / median:,.0f} tokens/s | {ratios} | {each} s |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(scratch)
