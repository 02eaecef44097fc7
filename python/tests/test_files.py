"""Files as other tools write them, through the data source."""

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import as_lists, identical, random_array, refused


def read(spark, path):
    return spark.read.format("tensor").load(str(path))


@pytest.mark.parametrize("store_schema", [True, False])
def test_lists_of_float16_are_tensors(spark, tmp_path, store_schema):
    rows = [
        random_array("float16", 3),
        None,
        random_array("float16", 0),
        random_array("float16", 5000),
    ]
    grids = [[[1, 2], [3, 4]], [], None, [[], []]]
    halves = pa.array(grids, pa.list_(pa.list_(pa.float32()))).cast(
        pa.list_(pa.list_(pa.float16()))
    )
    table = pa.table({"x": pa.array(rows, pa.list_(pa.float16())), "grid": halves})
    pq.write_table(table, tmp_path / "h.parquet", store_schema=store_schema, data_page_size=999)
    df = read(spark, tmp_path / "h.parquet")
    assert identical(list(st.to_numpy(df)["x"]), rows)
    assert [None if each is None else each.shape for each in st.to_numpy(df)["grid"]] == [
        (2, 2),
        (0, 0),
        None,
        (2, 0),
    ]
    (batch,) = st.iter_batches(df.select("grid").limit(1))
    assert as_lists(batch["grid"]) == grids[:1]


def test_float16_lists_of_one_size_are_fixed_and_uneven_ones_refused(spark, tmp_path):
    values = random_array("float16", 4, 2)
    pq.write_table(
        pa.table({"x": pa.FixedSizeListArray.from_arrays(values.ravel(), 2)}),
        tmp_path / "f.parquet",
    )
    (batch,) = st.iter_batches(read(spark, tmp_path / "f.parquet"))
    assert identical(batch["x"], values)
    for rows, words in [
        ([[[1], [2, 3]]], "axis 1"),
        ([[[1, None]]], "null"),
        ([[[1], None]], "null"),
    ]:
        column = pa.array(rows, pa.list_(pa.list_(pa.float32()))).cast(
            pa.list_(pa.list_(pa.float16()))
        )
        pq.write_table(pa.table({"x": column}), tmp_path / "bad.parquet")
        with refused('"x"', words):
            st.to_numpy(read(spark, tmp_path / "bad.parquet"))


@pytest.mark.parametrize("kind", ["parquet", "arrow"])
def test_hugging_face_s_arrays_are_tensors(spark, tmp_path, kind):
    pixels, frames = (
        random_array("uint8", 3, 2, 2, 3),
        [random_array("float32", n, 2) for n in (1, 0, 4)],
    )
    features = {
        "x": datasets.Array3D((2, 2, 3), "uint8"),
        "frames": datasets.Array2D((None, 2), "float32"),
    }
    made = datasets.Dataset.from_dict({"x": pixels, "frames": frames}, datasets.Features(features))
    if kind == "parquet":
        made.to_parquet(tmp_path / "rows.parquet")
    else:
        made.save_to_disk(tmp_path)
    (path,) = tmp_path.glob(f"*.{kind}")
    df = read(spark, path)
    assert [str(st.TensorSpec.of(each)) for each in df.schema] == [
        "fixed uint8[2,2,3]",
        "ragged float32[?,2]",
    ]
    found = st.to_numpy(df)
    assert identical(found["x"], pixels) and identical(list(found["frames"]), frames)
    as_lists = spark.read.format("tensor").schema("x array<array<array<smallint>>>").load(str(path))
    assert as_lists.first().x == pixels[0].tolist()


def test_an_encrypted_footer_is_named(spark, tmp_path):
    path = tmp_path / "secret.parquet"
    pq.write_table(pa.table({"x": np.arange(3)}), path)
    path.write_bytes(b"PARE" + path.read_bytes()[4:-4] + b"PARE")
    with refused("secret.parquet", "encrypted"):
        read(spark, path)
    with refused("secret.parquet", "encrypted"):
        st.open(path)
