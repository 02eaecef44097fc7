"""Ray Data, on its own tensor type."""

import io
from pathlib import Path
from typing import Any

import contest
import numpy as np
import pipelines
import pyarrow as pa
import pyarrow.parquet as pq
import ray
from contest import BATCH, Rows, Run
from PIL import Image
from ray.data.expressions import col
from ray.data.extensions import ArrowTensorArray, ArrowVariableShapedTensorArray

WORKLOAD, FOLDER, SCALE = contest.arguments()
FILES = FOLDER / "ray"
RAGGED = WORKLOAD == "bags"
CROP = 224


def write(_: Run) -> tuple[int, int]:
    if WORKLOAD == "jpeg":
        write_jpegs()
        return 0, 0
    for path in sorted((FOLDER / "ours").glob("*.parquet")):
        x, label, offsets = contest.from_cells(
            WORKLOAD, pq.read_table(path).combine_chunks().to_batches()[0]
        )
        tensors = (
            ArrowVariableShapedTensorArray.from_numpy(np.split(x, offsets[1:-1]))
            if RAGGED
            else ArrowTensorArray.from_numpy(x)
        )
        ray.data.from_arrow(pa.table({"x": tensors, "label": label})).write_parquet(FILES)
    return 0, 0


def write_jpegs() -> None:
    """Writes 256 by 256 pictures with about a photograph's detail, as plain binary columns."""
    random = np.random.default_rng(0)
    FILES.mkdir()
    for part, labels in enumerate(np.array_split(np.arange(max(8, round(8000 * SCALE))), 8)):
        files = []
        for _ in labels:
            coarse = Image.fromarray(random.integers(0, 256, (32, 32, 3), np.uint8))
            file = io.BytesIO()
            coarse.resize((256, 256), Image.Resampling.BICUBIC).save(file, "JPEG", quality=85)
            files.append(file.getvalue())
        pq.write_table(
            pa.table({"x": files, "label": labels}), FILES / f"{part}.parquet", compression="none"
        )


def lists(table: pa.Table) -> Any:
    return table["x"].combine_chunks().storage.field("data")


def deliver(data: Any, check: bool, **options: Any) -> tuple[int, int]:
    """Ray's torch batches have no ragged form, so those are made from its Arrow batches."""
    options |= {"batch_size": BATCH, "prefetch_batches": 2}
    if not RAGGED:
        return contest.tally((Rows(**batch) for batch in data.iter_torch_batches(**options)), check)

    def rows(table: pa.Table) -> Rows:
        x = lists(table)
        offsets = x.offsets.to_numpy()
        return contest.to_torch(
            Rows(x.flatten().to_numpy(), table["label"].to_numpy(), offsets - offsets[0])
        )

    return contest.tally(map(rows, data.iter_batches(batch_format="pyarrow", **options)), check)


def read(run: Run) -> Any:
    return ray.data.read_parquet(str(run.path("ray")))


def double(batch: Any) -> Any:
    if not RAGGED:
        return {"x": batch["x"] + batch["x"], "label": batch["label"]}
    x = lists(batch)
    values, offsets = x.flatten().to_numpy(), x.offsets.to_numpy()
    column = batch["x"].combine_chunks()
    doubled = type(x).from_arrays(offsets - offsets[0], values + values)
    storage = pa.StructArray.from_arrays(
        [doubled, column.storage.field("shape")], ["data", "shape"]
    )
    return pa.table(
        {
            "x": pa.ExtensionArray.from_storage(
                column.type, storage.cast(column.type.storage_type)
            ),
            "label": batch["label"],
        }
    )


def map_(run: Run) -> tuple[int, int]:
    form = "pyarrow" if RAGGED else "numpy"
    doubled = read(run).map_batches(
        double, batch_size=BATCH, batch_format=form, zero_copy_batch=True
    )
    if run.check:
        return deliver(doubled, True)

    def measure(table: pa.Table) -> dict[str, list[int]]:
        x = lists(table) if RAGGED else table["x"].combine_chunks().storage
        return {"size": [x.flatten().nbytes]}

    # It is fused with the map, so that the results are discarded where they are made.
    sizes = doubled.map_batches(
        measure, batch_size=None, batch_format="pyarrow", zero_copy_batch=True
    )
    return sum(row["size"] for row in sizes.take_all()), 0


def pipeline(_: Run) -> tuple[int, float, float]:
    """As tasks, which Ray fuses with the read and the write. Actors would start anew for each job."""
    job = pipelines.JOBS[WORKLOAD]

    def score(batch: Any) -> dict[str, Any]:
        scorer = vars(pipelines).get("kept") or pipelines.Scorer(WORKLOAD, FOLDER, 1)
        vars(pipelines)["kept"] = scorer
        if WORKLOAD == "photos":
            labels = np.array([int(Path(path).stem) for path in batch["path"]])
            return {"label": labels, "scores": scorer(batch["image"])}
        x = batch["x"].combine_chunks().flatten().to_numpy().reshape(len(batch), -1)
        return {"label": batch["label"].to_numpy(), "scores": scorer(x)}

    def work(out: str) -> None:
        if WORKLOAD == "table":
            rows, form = ray.data.read_parquet(str(FOLDER / "arrays")), "pyarrow"
        else:
            rows = ray.data.read_images(
                str(FOLDER / "files"), size=job.shape[:2], mode="RGB", include_paths=True
            )
            form = "numpy"
        rows.map_batches(
            score, batch_size=job.batch, batch_format=form, zero_copy_batch=True
        ).write_parquet(out)

    return pipelines.timed(WORKLOAD, FOLDER, work)


def jpeg(run: Run) -> tuple[int, int]:
    def decode(batch: dict[str, Any]) -> dict[str, Any]:
        corners = np.random.default_rng().integers(0, 256 - CROP + 1, (len(batch["x"]), 2))
        crops = np.empty((len(corners), CROP, CROP, 3), np.uint8)
        for crop, file, corner in zip(crops, batch["x"], corners, strict=True):
            top, left = (16, 16) if run.check else corner
            crop[:] = np.asarray(Image.open(io.BytesIO(file)))[top : top + CROP, left : left + CROP]
        return {"x": crops, "label": batch["label"]}

    return deliver(read(run).map_batches(decode, batch_size=BATCH), run.check)


if __name__ == "__main__":
    ray.init(
        num_cpus=contest.CORES,
        include_dashboard=False,
        object_store_memory=4 << 30,
        log_to_driver=False,
    )
    ray.data.DataContext.get_current().enable_progress_bars = False
    contest.serve(
        {
            "write": write,
            "load": lambda run: deliver(read(run), run.check),
            "filter": lambda run: deliver(read(run).filter(expr=col("label") % 10 != 0), run.check),
            "shuffled": lambda run: deliver(read(run).random_shuffle(seed=1), run.check),
            "map": map_,
            "jpeg": jpeg,
            "pipeline": pipeline,
        }
    )
