import inspect

import numpy as np
import pandas as pd
import pytest
import spark_tensor as st
from helpers import (
    DTYPES,
    identical,
    random_array,
    refused,
    spark_settings,
)
from pyspark.sql import functions as sql
from spark_tensor import TensorSpec
from spark_tensor import functions as tf
from spark_tensor._spark import _show
from spark_tensor.types import RaggedTensorUDT, TensorUDT

import torch


def test_every_dtype_survives_each_way_out(spark, tmp_path):
    data = {f"f_{dtype}": random_array(dtype, 3, 4, 2)[:, ::-2] for dtype in DTYPES}
    data |= {
        f"r_{dtype}": [random_array(dtype, 2, 2).T, None, random_array(dtype, 0, 2)]
        for dtype in DTYPES
    }
    st.from_numpy(spark, data | {"id": np.arange(3)}).write.parquet(str(tmp_path / "t"))
    df = spark.read.parquet(str(tmp_path / "t")).orderBy("id")
    rows, arrays, specs = df.collect(), st.to_numpy(df), st.describe(df)
    frames = []
    for arrow in ("false", "true"):
        with spark_settings(spark, {"spark.sql.execution.arrow.pyspark.enabled": arrow}):
            frames.append(df.toPandas())
    for name, expected in data.items():
        assert identical([row[name] for row in rows], expected)
        assert identical(arrays[name], expected)
        assert all(identical(list(frame[name]), expected) for frame in frames)
        kind, shape = ("fixed", (2, 2)) if name[0] == "f" else ("ragged", (None, 2))
        assert specs[name] == TensorSpec(kind, name[2:], shape)
    assert rows[0]["f_int8"].flags.writeable
    assert st.describe(st.from_numpy(spark, frames[1][["f_bool", "r_bool"]])) == {
        name: specs[name] for name in ("f_bool", "r_bool")
    }


def test_from_numpy_takes_what_users_have(spark):
    square = np.arange(4).reshape(2, 2)
    df = st.from_numpy(
        spark,
        {
            "torch": torch.ones(2, 3, dtype=torch.bfloat16, requires_grad=True),
            "agree": [square, None],
            "asked": [torch.as_tensor(square), square],
            "big endian": square.astype(">i2"),
            "a.b`": np.array([255, 0], np.uint8),
            "huge": np.array([2**64 - 1, 0], np.uint64),
            "text": np.array(["a", "é"]),
            "maybe": pd.Series([1, None], dtype="Int32"),
            "lists": [[1.5], []],
        },
        ragged=["asked"],
    )
    assert str(st.describe(df)) == (
        "{'torch': fixed bfloat16[3], 'agree': fixed int64[2,2], 'asked': ragged int64[2,2], "
        "'big endian': fixed int16[2]}"
    )
    assert [kind for _, kind in df.dtypes[4:]] == [
        "smallint",
        "decimal(20,0)",
        "string",
        "int",
        "array<double>",
    ]
    assert [row[4:] for row in df.collect()] == [
        (255, 2**64 - 1, "a", 1, [1.5]),
        (0, 0, "é", None, []),
    ]
    assert identical(df.first()["big endian"], np.int16([0, 1]))
    assert identical(st.to_numpy(st.from_numpy(spark, square)), square)
    assert identical(st.to_numpy(st.range(spark, 2, (1, 2))), np.array([[[0, 0]], [[1, 1]]]))


def test_from_numpy_refuses_what_it_would_have_to_change(spark):
    for data, words in [
        ({"x": [np.zeros(1, "f4"), np.zeros(1, "f8")]}, ['"x"', "float32", "float64"]),
        ({"x": np.zeros((2, 1)), "y": [1]}, ["'x': 2", "'y': 1"]),
        (np.zeros((1, 1), complex), ["complex128"]),
        (np.ma.masked_equal([[1, 2]], 1), ["masked"]),
        ({"x": [None]}, ["shows a type"]),
        ({"x": 3}, ["single int"]),
        ({"x": [1, "a"]}, ["one type"]),
    ]:
        with refused(*words):
            st.from_numpy(spark, data)


@pytest.mark.parametrize("arrow", [False, True])
def test_row_udfs_take_and_return_arrays(spark, arrow):
    df = st.range(spark, 2, (2,))
    longer = sql.udf(lambda x: np.repeat(x, x[0]).astype("f2"), RaggedTensorUDT(), useArrow=arrow)
    twice = sql.udf(lambda x: 2 * x, TensorUDT(), useArrow=arrow)
    last = df.select(
        longer("value"), tf.tensor_sum(tf.tensor_cast(twice("value"), "int8"))
    ).collect()[1]
    assert identical(last[0], np.float16([1, 1])) and last[1] == 4


def test_every_sql_function_has_a_python_twin(spark):
    names = {row[0] for row in spark.sql("SHOW FUNCTIONS LIKE 'tensor*|try_tensor*'").collect()}
    assert names == {name for name in vars(tf) if "tensor" in name}
    df = spark.sql("SELECT tensor_as_ragged(array(array(1))) AS t, X'00' AS b")
    samples = {"shape": [1], "axes": [0], "widths": [1, 1], "dtype": np.int8, "slices": ":"}
    samples |= dict.fromkeys(["t", "left", "right", "image", "values", "tensors"], "t")
    samples |= dict.fromkeys(["file", "cell", "bytes"], "b") | {"signature": "int32[?,1]"}
    samples |= {"mode": "gray", "format": "jpeg", "method": "nearest", "upright": False}
    samples["side"] = "left"
    for name in names:
        parameters = inspect.signature(getattr(tf, name)).parameters.values()
        given = [samples.get(each.name, 1) for each in parameters if each.kind != each.KEYWORD_ONLY]
        if name == "tensor_crop_image":
            given[-1] = 0
        assert len(df.select(getattr(tf, name)(*given)).schema) == 1


def test_functions_take_names_numbers_and_arrays(spark):
    x = random_array("float32", 4, 3)
    df = st.from_numpy(spark, {"x": x}).select(
        tf.tensor_matmul(tf.tensor_multiply("x", 2), np.eye(3, dtype="f4")).alias("a"),
        tf.tensor_subtract(sql.col("x"), np.float32(0.5)).alias("b"),
        tf.tensor_reshape(tf.tensor_slice("x", ":1"), ()).alias("c"),
    )
    found = st.to_numpy(df)
    assert identical(found["a"], 2 * x)
    assert identical(found["b"], x - 0.5)
    assert identical(found["c"], x[:, 0])


def test_the_data_source_works_from_python(spark, tmp_path):
    np.save(tmp_path / "a.npy", np.eye(2))
    assert identical(st.to_numpy(spark.read.format("tensor").load(str(tmp_path))), np.eye(2))


def test_show_draws_images_and_keeps_text_as_text(spark, capsys):
    name, text = "<b>x</b>", "<script>alert('&')</script>"
    images = random_array("uint8", 2, 9, 12, 3)
    df = st.from_numpy(
        spark, {"image": images, name: [text, None], "chw": random_array("float32", 2, 3, 9, 9)}
    )
    df = df.withColumn("file", tf.tensor_encode_image("image", "jpeg")).withColumn(
        "raw", sql.lit(b"<i>")
    )
    page = _show.to_html(df, 5, None, 24)
    assert page.count("<img") == 4
    assert "uint8[9,12,3]" in page
    assert "<code>float32[3,9,9] [[[" in page
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "<b>" not in page
    assert "3 bytes" in page
    assert _show.to_html(df, 1, ["chw"], 24).count("<img") == 1
    st.show(df)
    assert "uint8[9,12,3] [[[" in capsys.readouterr().out


def test_hugging_face_s_arrays_in_memory_are_tensors(spark):
    import datasets

    fixed = np.arange(18, dtype=np.uint8).reshape(3, 2, 3)
    varying = [np.ones((n, 2), np.float32) for n in (1, 3, 2)]
    features = {
        "x": datasets.Array2D((2, 3), "uint8"),
        "r": datasets.Array2D((None, 2), "float32"),
        "label": datasets.ClassLabel(names=["dog", "cat"]),
    }
    dataset = datasets.Dataset.from_dict(
        {"x": fixed, "r": varying, "label": [1, 0, 1]}, datasets.Features(features)
    )
    for data, rows in [
        (dataset.data.table, [0, 1, 2]),
        (dataset.data.slice(1), [1, 2]),
        (dataset.select([2, 0]), [2, 0]),
    ]:
        df = st.from_numpy(spark, data)
        assert df.schema["label"].metadata == {"sparktensor.classes": ["dog", "cat"]}
        found = st.to_numpy(df)
        assert identical(found["x"], fixed[rows])
        assert identical(found["r"], [varying[i] for i in rows])
