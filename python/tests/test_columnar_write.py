"""Parquet that is written from a Python function's columns, as other readers see it."""

import numpy as np
import pyarrow.parquet as pq
import spark_tensor as st
from helpers import spark_settings


def test_pyarrow_and_a_loader_read_what_sparks_writer_would_give(spark, tmp_path):
    rows = spark.range(0, 300, 1, 1).selectExpr(
        "id",
        "tensor(array(id, -id), array(2), 'float32') AS x",
        "if(id % 11 = 0, null, tensor_as_ragged(sequence(0, id % 4))) AS bag",
        "if(id % 5 = 0, null, 'é' || id) AS word",
        "id % 2 = 0 AS even",
    )
    doubled = st.map_batches(
        rows, lambda batch: batch | {"x": 2 * batch["x"]}, batch_size=32, schema=rows.schema
    )
    files = {}
    for columnar in ("true", "false"):
        with spark_settings(spark, {"spark.tensor.columnarWrites": columnar}):
            st.writer(doubled).option("parquet.page.size", 500).parquet(tmp_path / columnar)
        (path,) = (tmp_path / columnar).glob("*.parquet")
        files[columnar] = pq.ParquetFile(path, page_checksum_verification=True)
    assert files["true"].metadata.metadata[b"writer.model.name"] == b"spark-tensor"
    assert b"writer.model.name" not in files["false"].metadata.metadata
    assert files["true"].read().equals(files["false"].read())

    opened = st.open(tmp_path / "true", columns=["x"], cache_dir=tmp_path / "cache")
    (batch,) = opened.loader(batch_size=300, use_torch=False)
    np.testing.assert_array_equal(batch["x"], np.arange(300)[:, None] * [2, -2])
