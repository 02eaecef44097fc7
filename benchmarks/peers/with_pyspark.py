"""Our Python package, and plain PySpark, in one session."""

import functools
import re
import shutil
import time
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import urlparse

import contest
import numpy as np
import pipelines
import prediction
import pyarrow as pa
import spark_tensor as st
from contest import BATCH, CORES, Run
from contest import from_ours as rows
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import StructType
from spark_tensor._spark import _acknowledgement

WORKLOAD, FOLDER, SCALE = contest.arguments()
FILES = str(FOLDER / "ours")
# What was read back from Mosaic's shards, which takes too long to do for every pass.
_MDS: list[tuple[int, int]] = []


def drain(table: DataFrame, check: bool, **options: Any) -> tuple[int, int]:
    def work(worker: st.Worker) -> tuple[int, int]:
        return contest.tally(map(rows, worker.epoch(0)), check)

    return contest.total(
        st.run_workers(table, work, num_workers=CORES, batch_size=BATCH, **options)
    )


def load(spark: SparkSession, run: Run) -> tuple[int, int]:
    """The peers move no rows between workers either."""
    return drain(spark.read.parquet(str(run.path("ours"))), run.check, exchange=False)


def typed(spark: SparkSession, run: Run) -> DataFrame:
    """Reads the tensors. Like `binary`, it tells Spark the schema, which saves a job."""
    dtype, shape = contest.CELLS[WORKLOAD]
    is_ragged = shape == (-1,)
    spec = st.TensorSpec("ragged" if is_ragged else "fixed", dtype, [None] if is_ragged else shape)
    schema = StructType([spec.field("x")]).add("label", "long")
    return spark.read.schema(schema).parquet(str(run.path("ours")))


def workers(spark: SparkSession, run: Run) -> tuple[int, int]:
    return drain(typed(spark, run), run.check)


def workers_floor(spark: SparkSession, run: Run) -> tuple[int, int, float]:
    """Spark lists the files, and starts a barrier job. Each task checksums its files and copies them.

    No Parquet is parsed, no row is dealt and no batch is made, so it reports the real rows' totals.
    """

    def task(paths: Iterable[str]) -> list[None]:
        from zlib_ng import zlib_ng

        _acknowledgement.send_now()
        out = np.empty(8 << 20, np.uint8)
        files = [np.memmap(urlparse(path).path, mode="r") for path in paths]
        parts = [each[at : at + len(out)] for each in files for at in range(0, len(each), len(out))]
        for part in parts:
            zlib_ng.crc32(part.data)
        for part in parts:
            out[: len(part)] = part
        return []

    start = time.perf_counter()
    paths = spark.sparkContext.parallelize(typed(spark, run).inputFiles(), CORES)
    paths.barrier().mapPartitions(task).collect()
    seconds = time.perf_counter() - start
    return *totals(spark, run.copies), seconds


@functools.cache
def totals(spark: SparkSession, copies: int) -> tuple[int, int]:
    return cells(spark, Run(copies, True))


def shuffled(spark: SparkSession, run: Run) -> tuple[int, int]:
    def work(worker: st.Worker) -> tuple[int, int]:
        return contest.tally(map(rows, worker.epoch(0)), run.check)

    return st.run_workers(spark.read.parquet(str(run.path("ours"))), work, shuffle_seed=1)[0]


def later(spark: SparkSession, run: Run) -> tuple[int, int, float]:
    def work(worker: st.Worker) -> tuple[int, int, float]:
        contest.tally(map(rows, worker.epoch(0)), False)
        start = time.perf_counter()
        return *contest.tally(map(rows, worker.epoch(1)), run.check), time.perf_counter() - start

    return st.run_workers(spark.read.parquet(str(run.path("ours"))), work, shuffle_seed=1)[0]


@functools.cache
def tuned(spark: SparkSession, batch_bytes: str) -> SparkSession:
    """Returns a session whose batches are small enough for Spark to be fast."""
    own = spark.newSession()
    own.conf.set("spark.sql.execution.arrow.maxBytesPerBatch", batch_bytes)
    large = WORKLOAD in ("images", "sounds")
    own.conf.set("spark.sql.parquet.columnarReaderBatchSize", 32 if large else 1024)
    return own


def binary(spark: SparkSession, run: Run, batch_bytes: str) -> DataFrame:
    """Reads the cells as bytes."""
    reader = tuned(spark, batch_bytes).read.schema("x binary, label long")
    return reader.parquet(str(run.path("ours")))


def cells(spark: SparkSession, run: Run) -> tuple[int, int]:
    """Only counts the cells' bytes, unless the pass is checked."""

    def work(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        if run.check:
            size, checksum = contest.tally((contest.from_cells(WORKLOAD, b) for b in batches), True)
        else:
            size, checksum = sum(contest.payload(WORKLOAD, each["x"]) for each in batches), 0
        yield pa.record_batch([[size], [str(checksum)]], ["size", "checksum"])

    table = binary(spark, run, "1m")
    parts = table.mapInArrow(work, "size long, checksum string").collect()
    return contest.total((size, int(checksum)) for size, checksum in parts)


def map_(spark: SparkSession, run: Run) -> tuple[int, int]:
    size = spark.sparkContext.accumulator(0)

    def double(batch: dict[str, Any]) -> dict[str, Any]:
        x = rows(batch).x
        size.add(x.nbytes)
        return batch | {"x": batch["x"].with_values(x + x) if WORKLOAD == "bags" else x + x}

    table = typed(spark, run)
    doubled = st.map_batches(table, double, batch_size=BATCH, schema=table.schema)
    if run.check:
        return contest.tally(map(rows, st.iter_batches(doubled, batch_size=BATCH)), True)
    doubled.write.format("noop").mode("overwrite").save()
    return size.value, 0


def untouched(spark: SparkSession, run: Run) -> tuple[int, int]:
    """Returns the cells as they came. Only the checked pass doubles them, to compare with the others."""
    size = spark.sparkContext.accumulator(0)

    def same(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            size.add(contest.payload(WORKLOAD, batch["x"]))
            yield batch

    table = binary(spark, run, "1m")
    returned = table.mapInArrow(same, table.schema)
    if not run.check:
        returned.write.format("noop").mode("overwrite").save()
        return size.value, 0

    def check(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        parts = (contest.from_cells(WORKLOAD, each) for each in batches)
        total, checksum = contest.tally((each._replace(x=each.x + each.x) for each in parts), True)
        yield pa.record_batch([[total], [str(checksum)]], ["size", "checksum"])

    parts = returned.mapInArrow(check, "size long, checksum string").collect()
    return contest.total((total, int(checksum)) for total, checksum in parts)


def pipeline_rows(spark: SparkSession) -> DataFrame:
    if WORKLOAD == "table":
        return spark.read.parquet(FILES)
    files = spark.read.format("binaryFile").load(str(FOLDER / "files"))
    return files.selectExpr(
        "content AS x", r"bigint(regexp_extract(path, '(\\d+)\\.jpg')) AS label"
    )


def write_pipeline(spark: SparkSession, _: Run) -> tuple[int, int]:
    pipelines.write(WORKLOAD, FOLDER, SCALE)
    step: Any = st.ml.ImagePreparer("x", resize=(224, 224), mean=pipelines.MEAN, std=pipelines.STD)
    if WORKLOAD == "table":
        arrays = spark.read.format("tensor").load(str(FOLDER / "arrays"))
        st.writer(arrays.select(st.functions.tensor("x", [128]).alias("x"), "label")).parquet(FILES)
        step = st.ml.TensorStandardScaler(["x"]).fit(pipeline_rows(spark))
    network, rows = pipelines.network(WORKLOAD), pipeline_rows(spark)
    st.save_model(
        FOLDER / "model", network, rows, features=["x"], outputs=["scores"], preprocessor=step
    )
    return 0, 0


def pipeline(spark: SparkSession, _: Run) -> tuple[int, float, float]:
    def work(out: str) -> None:
        size = pipelines.JOBS[WORKLOAD].batch
        scored = st.predict(pipeline_rows(spark), FOLDER / "model", keep=["label"], batch_size=size)
        scored.write.option("parquet.enable.dictionary", "false").parquet(out)

    return pipelines.timed(WORKLOAD, FOLDER, work)


def snapshot(
    spark: SparkSession, run: Run, name: str = "snapshot", seed: int | None = None
) -> tuple[int, int, float]:
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    start = time.perf_counter()
    data = st.snapshot(typed(spark, run), FOLDER / name, shuffle_seed=seed)
    seconds = time.perf_counter() - start
    return *contest.tally(map(rows, data.loader()), run.check), seconds


def shuffled_snapshot(spark: SparkSession, run: Run) -> tuple[int, int, float]:
    try:
        return snapshot(spark, run, "shuffled", 1)
    finally:
        shutil.rmtree(FOLDER / "shuffled", ignore_errors=True)


def mds(spark: SparkSession, run: Run) -> tuple[int, int, float]:
    """From the same files, with each cell's header cut off."""
    import streams
    from streaming import LocalDataset
    from streaming.base.converters import dataframe_to_mds

    shutil.rmtree(FOLDER / "mds", ignore_errors=True)
    header = 4 + 4 * len(contest.CELLS[WORKLOAD][1])
    start = time.perf_counter()
    table = binary(spark, run, "4m")
    columns = {"x": "bytes", "label": "int64"}
    dataframe_to_mds(
        table.selectExpr(f"substring(x, {header + 1}) AS x", "label"),
        mds_kwargs={"out": str(FOLDER / "mds"), "columns": columns, "compression": None},
    )
    seconds = time.perf_counter() - start
    if run.check:
        samples = LocalDataset(str(FOLDER / "mds"))
        batches = (
            streams.collate(samples[at : at + BATCH]) for at in range(0, len(samples), BATCH)
        )
        _MDS.append(contest.tally(batches, True))
    return *_MDS[-1], seconds


def builder() -> SparkSession.Builder:
    return (
        SparkSession.builder.master(f"local[{CORES}]")
        .config("spark.ui.enabled", "false")
        .config("spark.ui.showConsoleProgress", "false")
        .config("spark.driver.memory", "2g")
    )


if __name__ == "__main__":
    jars = (Path(__file__).parents[1] / "target/spark-4/classpath").read_text().split(":")
    engine = ",".join(jar for jar in jars if re.search("onnx|djl/api|/jna/", jar))
    session = st.configure(builder().config("spark.jars", engine)).getOrCreate()
    st.register(session)
    if WORKLOAD in contest.CELLS:
        jobs = {"load": load, "shuffled": shuffled, "later": later, "cells": cells, "map": map_}
        jobs |= {"snapshot": snapshot, "mds": mds, "untouched": untouched}
        jobs |= {"workers": workers, "workers-floor": workers_floor}
        jobs |= {"shuffled-snapshot": shuffled_snapshot}
        contest.serve({name: functools.partial(job, session) for name, job in jobs.items()})
    elif WORKLOAD in pipelines.JOBS:
        write, whole = (functools.partial(job, session) for job in (write_pipeline, pipeline))
        contest.serve({"write": write, "pipeline": whole})
    else:
        contest.serve(prediction.Model(session, WORKLOAD, FOLDER, SCALE).jobs())
