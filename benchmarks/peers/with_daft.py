"""Daft, on its own tensor type."""

import shutil
from typing import Any

import contest
import daft
import numpy as np
import pipelines
import pyarrow as pa
import pyarrow.parquet as pq
from contest import BATCH, Rows, Run
from daft import DataType, Series, col

WORKLOAD, FOLDER, SCALE = contest.arguments()
FILES = FOLDER / "daft"
RAGGED = WORKLOAD == "bags"


def tensor_type() -> DataType:
    dtype, shape = contest.CELLS[WORKLOAD]
    return DataType.tensor(DataType.from_numpy_dtype(np.dtype(dtype)), None if RAGGED else shape)


def tensors(values: Any, offsets: Any, rows: int) -> Series:
    if not RAGGED:
        lists = pa.FixedSizeListArray.from_arrays(values.reshape(-1), values.size // rows)
        return Series.from_arrow(lists).cast(tensor_type())
    data = pa.LargeListArray.from_arrays(offsets, values)
    shapes = pa.LargeListArray.from_arrays(np.arange(rows + 1), np.diff(offsets).astype(np.uint64))
    return Series.from_arrow(pa.StructArray.from_arrays([data, shapes], ["data", "shape"])).cast(
        tensor_type()
    )


def flat(column: Any) -> tuple[Any, Any]:
    """Returns the values of an Arrow array of tensors, and the offsets of ragged ones."""
    lists = getattr(column, "storage", column)
    if not RAGGED:
        return lists.flatten().to_numpy(), None
    lists = lists.field("data")
    offsets = lists.offsets.to_numpy()
    return lists.flatten().to_numpy(), offsets - offsets[0]


def write(_: Run) -> tuple[int, int]:
    shutil.rmtree(FILES, ignore_errors=True)
    for path in sorted((FOLDER / "ours").glob("*.parquet")):
        x, label, offsets = contest.from_cells(
            WORKLOAD, pq.read_table(path).combine_chunks().to_batches()[0]
        )
        table = daft.from_pydict({"x": tensors(x, offsets, len(label)), "label": label})
        table.write_parquet(str(FILES), compression="none")
    return 0, 0


def map_(run: Run) -> tuple[int, int]:
    @daft.func.batch(return_dtype=tensor_type(), batch_size=BATCH)  # type: ignore[untyped-decorator]
    def double(x: Series) -> Series:
        values, offsets = flat(x.to_arrow())
        return tensors(values + values, offsets, len(x))

    def rows(batch: pa.RecordBatch) -> Rows:
        values, offsets = flat(batch["x"])
        return Rows(
            values if RAGGED else values.reshape(len(batch), -1), batch["label"].to_numpy(), offsets
        )

    doubled = daft.read_parquet(str(run.path("daft"))).with_column("x", double(col("x")))
    return contest.tally(map(rows, doubled.to_arrow_iter()), run.check)


def pipeline(run: Run) -> tuple[int, float, float]:
    job = pipelines.JOBS[WORKLOAD]

    @daft.cls
    class Score:
        def __init__(self) -> None:
            # One instance serves all threads, and torch lets go of the GIL.
            self._scorer = pipelines.Scorer(WORKLOAD, FOLDER, contest.CORES)

        @daft.method.batch(return_dtype=DataType.list(DataType.float32()), batch_size=job.batch)  # type: ignore[untyped-decorator]
        def score(self, x: Series) -> Any:
            values = x.to_arrow()
            values = getattr(values, "storage", values).flatten().to_numpy()
            scores = self._scorer(values.reshape(len(x), *job.shape))
            return pa.FixedSizeListArray.from_arrays(scores.reshape(-1), scores.shape[1])

    def work(out: str) -> None:
        if WORKLOAD == "table":
            rows = daft.read_parquet(str(FOLDER / "arrays"))
        else:
            files = daft.from_glob_path(str(FOLDER / "files/*.jpg"))
            image = daft.functions.decode_image(daft.functions.download(col("path")), mode="RGB")
            resized = daft.functions.resize(image, *job.shape[:2])
            label = daft.functions.regexp_extract(col("path"), r"(\d+)\.jpg", 1).cast(
                DataType.int64()
            )
            rows = files.select(x=resized.cast(DataType.image("RGB", *job.shape[:2])), label=label)
        rows.select("label", scores=Score().score(col("x"))).write_parquet(out)

    return pipelines.timed(WORKLOAD, FOLDER, work)


if __name__ == "__main__":
    contest.serve({"write": write, "map": map_, "pipeline": pipeline})
