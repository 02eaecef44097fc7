"""One torch module over the same float32 rows, by st.predict and by PySpark's predict_batch_udf."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import spark_tensor as st
from contest import Run
from pyspark.ml.functions import predict_batch_udf
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.types import ArrayType, FloatType, StructType

import torch

# The rows, the shape of each, and the batch size.
_SIZES = {"mlp": (1_000_000, (128,), 1024), "resnet": (128, (3, 224, 224), 16)}


def _network(name: str) -> torch.nn.Module:
    if name == "resnet":
        from transformers import ResNetForImageClassification

        network: torch.nn.Module = ResNetForImageClassification.from_pretrained(
            "microsoft/resnet-50"
        )
        return network.eval()
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(128, 64), torch.nn.ReLU(), torch.nn.Linear(64, 10))


class Model:
    """Each side reads the column that is its own: tensors for ours, flat arrays for the UDF."""

    def __init__(self, spark: SparkSession, name: str, folder: Path, scale: float) -> None:
        self._spark, self._name, self._folder = spark, name, folder
        rows, self._shape, self._batch = _SIZES[name]
        self._rows = max(8, round(rows * scale))
        if name == "resnet":
            spark.conf.set("spark.sql.parquet.columnarReaderBatchSize", self._batch)
            spark.conf.set("spark.sql.execution.arrow.maxRecordsPerBatch", self._batch)

        def make() -> Callable[[Any], Any]:
            torch.set_num_threads(1)
            network = _network(name)

            def predict(x: Any) -> Any:
                with torch.inference_mode():
                    scores = network(torch.from_numpy(x))
                return getattr(scores, "logits", scores).numpy()

            return predict

        self._udf = predict_batch_udf(
            make,
            return_type=ArrayType(FloatType()),
            batch_size=self._batch,
            input_tensor_shapes=[list(self._shape)],
        )

    def jobs(self) -> dict[str, Callable[[Run], tuple[float, ...]]]:
        return {"write": self._write, "predict": self._ours, "udf": self._theirs}

    def _write(self, _: Run) -> tuple[int, int]:
        shape = self._shape

        def draw(batch: dict[str, Any]) -> dict[str, Any]:
            ids = batch["id"]
            return {
                "x": np.random.default_rng(ids[0]).random((len(ids), *shape), np.float32),
                "label": ids,
            }

        table = st.map_batches(self._spark.range(0, self._rows, 1, 8), draw, batch_size=self._batch)
        st.writer(table).parquet(str(self._folder / "ours"))
        flat = table.select(
            st.functions.tensor_to_array(st.functions.tensor_reshape("x", [-1])).alias("x"), "label"
        )
        flat.write.options(compression="none", **{"parquet.enable.dictionary": "false"}).parquet(
            str(self._folder / "arrays")
        )
        st.save_model(
            self._folder / "model", _network(self._name), table, features=["x"], outputs=["scores"]
        )
        return 0, 0

    def _ours(self, run: Run) -> tuple[int, float]:
        spec = st.TensorSpec("fixed", "float32", self._shape)
        schema = StructType([spec.field("x")]).add("label", "long")
        scored = st.predict(
            self._spark.read.schema(schema).parquet(str(self._folder / "ours")),
            self._folder / "model",
            keep=["label"],
            batch_size=self._batch,
            as_arrays=run.check,
        )
        return self._finish(scored, run.check)

    def _theirs(self, run: Run) -> tuple[int, float]:
        reader = self._spark.read.schema("x array<float>, label long")
        table = reader.parquet(str(self._folder / "arrays"))
        return self._finish(table.select("label", self._udf("x").alias("scores")), run.check)

    def _finish(self, scored: DataFrame, check: bool) -> tuple[int, float]:
        row_bytes = 4 * math.prod(self._shape)
        if not check:
            scored.write.format("noop").mode("overwrite").save()
            return self._rows * row_bytes, 0.0
        weighted = "sum(aggregate(scores, 0D, (sum, each) -> sum + abs(each)) * (label % 7 + 1))"
        rows, checksum = scored.selectExpr("count(*)", weighted).collect()[0]
        return rows * row_bytes, checksum
