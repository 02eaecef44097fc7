"""MiniLM over texts of mixed lengths, by sentence-transformers, Daft and st.embed, on the same cores."""

import argparse
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

os.environ |= {"DO_NOT_TRACK": "1", "DAFT_PROGRESS_BAR": "0", "PYSPARK_PYTHON": sys.executable}
ROOT = Path(__file__).resolve().parents[2]
sys.path[:0] = [str(ROOT / "python"), str(ROOT / "benchmarks")]

import daft
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import spark_tensor as st
from pyspark.sql import SparkSession
from sentence_transformers import SentenceTransformer
from texts import mixed_texts

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
CORES = len(os.sched_getaffinity(0))
# Takes a folder of Parquet files, and gives the vectors in the order of their ids.
System = Callable[[Path], Any]


def library() -> System:
    model = SentenceTransformer(MODEL, device="cpu")
    return lambda folder: model.encode(pq.read_table(folder).sort_by("id")["text"].to_pylist())


def with_daft(folder: Path) -> Any:
    vectors = daft.functions.embed_text(daft.col("text"), provider="transformers", model=MODEL)
    found = daft.read_parquet(str(folder)).select("id", embedding=vectors).to_pydict()
    return np.stack(found["embedding"])[np.argsort(found["id"])]


def ours(spark: SparkSession) -> System:
    def run(folder: Path) -> Any:
        rows = spark.read.schema("id long, text string").parquet(str(folder))
        found = st.embed(rows, "text", MODEL).select("id", "embedding").collect()
        return np.stack([row.embedding for row in sorted(found, key=lambda row: row.id)])

    return run


def written(folder: Path, texts: list[str]) -> Path:
    folder.mkdir()
    table = pa.table({"id": np.arange(len(texts)), "text": texts})
    for part, rows in enumerate(np.array_split(np.arange(len(texts)), CORES)):
        pq.write_table(table.take(rows), folder / f"{part}.parquet")
    return folder


def timed(system: System, folder: Path) -> tuple[float, Any]:
    start = time.perf_counter()
    vectors = system(folder)
    return time.perf_counter() - start, vectors


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--texts", type=int, default=800)
    parser.add_argument("--passes", type=int, default=3)
    parser.add_argument("--jars", help="DJL's ONNX engine and tokenizers, to embed in the JVM")
    given = parser.parse_args()
    builder = SparkSession.builder.master(f"local[{CORES}]").config("spark.ui.enabled", "false")
    builder = builder.config("spark.ui.showConsoleProgress", "false")
    builder = builder.config("spark.jars", given.jars) if given.jars else builder
    systems = {
        "sentence-transformers": library(),
        "Daft": with_daft,
        "st.embed": ours(st.configure(builder).getOrCreate()),
    }
    times: dict[str, list[float]] = {name: [] for name in systems}
    texts, expected = mixed_texts(given.texts), None
    with tempfile.TemporaryDirectory() as scratch:
        few, whole = written(Path(scratch, "few"), texts[:8]), written(Path(scratch, "all"), texts)
        for name, system in systems.items():
            system(few)
            print(f"{name}: a second query of 8 texts takes {timed(system, few)[0]:.2f} s")
        for _ in range(given.passes):
            for name, system in systems.items():
                seconds, vectors = timed(system, whole)
                expected = vectors if expected is None else expected
                error = np.abs(vectors - expected).max()
                print(f"{name}: {seconds:.2f} s, and differs by {error:.1e}", flush=True)
                if not error <= 1e-4:
                    sys.exit(f"{name} gives other vectors than the library.")
                times[name].append(seconds)
    own = statistics.median(times["st.embed"])
    for name, seconds in ((name, statistics.median(each)) for name, each in times.items()):
        print(
            f"{name}: {given.texts / seconds:.1f} texts/s; st.embed is {seconds / own:.2f} times as fast"
        )


if __name__ == "__main__":
    main()
