"""Times the opening of tables of 10,000 files: python benchmarks/many_files.py FOLDER [TABLE ...]

The tables are written into the folder once. The yardstick is PyArrow reading the same footers, one
after another. The files of a table are links to a few, so that they take little room.
"""

import gc
import json
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

sys.path.append(str(Path(__file__).resolve().parents[1] / "python"))
import spark_tensor as st

FILES, ROWS, PASSES = 10_000, 1000, int(os.environ.get("PASSES", "3"))
SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"
# Each table's writer, and the folder of its nth file.
TABLES = {
    "pyarrow": ("pyarrow", "."),
    "pandas": ("pandas", "."),
    "spark": ("spark", "."),
    "partitioned": ("spark", "day={day}/shop={shop}"),
    "delta": ("spark", "."),
}


def rows(count: int) -> pa.Table:
    """Returns 20 columns: integers, floats, text, lists, a date and a struct."""
    random = np.random.default_rng(count)
    numbers = random.integers(0, 10_000, count)
    columns: dict[str, object] = {f"count_{i}": numbers + i for i in range(6)}
    columns |= {f"score_{i}": random.random(count) for i in range(6)}
    columns |= {f"word_{i}": np.char.add("word ", (numbers % 50).astype(str)) for i in range(4)}
    lists = {f"ids_{i}": [list(range(n % 9)) for n in numbers] for i in range(2)}
    date = pa.array(numbers.astype(np.int32)).cast(pa.date32())
    return pa.table(columns | lists | {"date": date, "place": [{"x": 1.0, "y": 2.0}] * count})


def write_originals(folder: Path) -> None:
    from pyspark.sql import SparkSession

    for writer in ("pyarrow", "pandas"):
        (folder / writer).mkdir(parents=True)
    for n in range(50):
        table = rows(ROWS + n)
        pq.write_table(table, folder / f"pyarrow/{n}.parquet")
        table.to_pandas().to_parquet(folder / f"pandas/{n}.parquet")
    builder = SparkSession.builder.master("local[1]").config("spark.driver.host", "127.0.0.1")
    with builder.config("spark.ui.enabled", "false").getOrCreate() as spark:
        writer_of_rows = spark.read.parquet(str(folder / "pyarrow")).coalesce(1).write
        writer_of_rows.option("maxRecordsPerFile", ROWS).parquet(str(folder / "spark"))


def write_table(folder: Path, name: str) -> None:
    writer, layout = TABLES[name]
    originals, adds = sorted((folder / "originals" / writer).glob("*.parquet")), []
    for n in range(FILES):
        inside = Path(layout.format(day=n // 100, shop=n // 10 % 10), f"part-{n:05}.snappy.parquet")
        file = folder / name / inside
        file.parent.mkdir(parents=True, exist_ok=True)
        file.hardlink_to(originals[n % len(originals)])
        adds.append(
            {"add": {"path": str(inside), "size": file.stat().st_size, "partitionValues": {}}}
        )
    if name == "delta":
        schema = pq.read_metadata(originals[0]).metadata[SPARK_SCHEMA].decode()
        table = {"id": "1", "schemaString": schema, "partitionColumns": [], "configuration": {}}
        actions = [{"protocol": {"minReaderVersion": 1}}, {"metaData": table}, *adds]
        (folder / name / "_delta_log").mkdir()
        (folder / name / f"_delta_log/{0:020}.json").write_text("\n".join(map(json.dumps, actions)))


def timed(call: Callable[[], object]) -> tuple[float, float]:
    """Returns the least seconds on the clock, and of the processor."""
    passes = []
    for _ in range(PASSES):
        gc.collect()
        wall, cpu = time.perf_counter(), time.process_time()
        result = call()
        passes.append((time.perf_counter() - wall, time.process_time() - cpu))
        del result
    return min(each[0] for each in passes), min(each[1] for each in passes)


def compare(table: Path) -> None:
    files = list(map(str, table.rglob("*.parquet")))
    st.open(files[0])  # The imports are not timed.
    wall, cpu = timed(lambda: st.open(table))
    footers, _ = timed(lambda: [pq.read_metadata(file) for file in files])
    print(
        f"| {table.name} | {wall:.2f} | {cpu:.2f} | {footers:.2f} | {wall / footers:.1f} |",
        flush=True,
    )


def main() -> None:
    folder = Path(sys.argv[1]).resolve()
    if not (folder / "originals").exists():
        write_originals(folder / "originals")
    print(
        "| table | seconds | of the processor | PyArrow's footers | ratio |\n|---|---|---|---|---|"
    )
    for name in sys.argv[2:] or TABLES:
        if not (folder / name).exists():
            write_table(folder, name)
        compare(folder / name)


if __name__ == "__main__":
    main()
