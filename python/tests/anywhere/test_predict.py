"""Saving from a DataFrame, and predicting, in every kind of session."""

import json
import os
import shutil
import sys
import time

import numpy as np
import onnx_files
import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import as_lists, refused, spark_settings
from pyspark.ml import Pipeline
from spark_tensor import ml

X = np.random.default_rng(0).normal(5, 3, (10, 2)).astype("f4")
WEIGHTS = np.arange(8.0).reshape(4, 2)


def values(df, name):
    return [row[name] for row in sorted(df.collect(), key=lambda row: row.id)]


def saved(folder, net, example, **options):
    st.save_model(folder / "m", net, example, **{"features": ["x"]} | options)
    return folder / "m"


def test_a_pipeline_s_model_scores_raw_rows(spark, tmp_path):
    columns = {"id": np.arange(10), "x": X, "word": ["a", "é"] * 5, "label": ["y"] * 10}
    df = st.from_numpy(spark, columns).coalesce(1)
    stages = [
        ml.TensorNormalizer("x", mean=5, std=2),
        ml.TensorOneHotEncoder("word"),
        ml.TensorHashingEncoder("label", buckets=2),
        ml.Concatenator(include=["x", "word"], outputCol="joined"),
    ]
    fitted, net = Pipeline(stages=stages).fit(df), onnx_files.linear(tmp_path / "net", WEIGHTS)
    model = saved(tmp_path, net, df, features=["joined"], preprocessor=fitted)
    expected = np.hstack([(X - 5) / 2, np.tile(np.eye(2), (5, 1))]) @ WEIGHTS
    scored = st.predict(df.drop("label"), model, keep=["ID"], batch_size=3)
    assert scored.columns == ["id", "y"]
    assert str(st.TensorSpec.of(scored.schema["y"])) == "fixed float32[2]"
    assert np.allclose(values(scored, "y"), expected, atol=1e-5)
    nested = df.selectExpr("id", "x AS a", "named_struct('w', word) AS b")
    plain = st.predict(nested, model, features=["a", "b.w"], as_arrays=True, device="cpu")
    assert plain.columns == ["id", "a", "b", "y"] and plain.dtypes[-1][1] == "array<float>"
    assert np.allclose(values(plain, "y"), expected, atol=1e-5)
    for rows, options, *words in [
        (fitted.transform(df), {}, '"x"', "twice"),
        (df.drop("word"), {}, 'no column "word"'),
        (df.withColumn("word", df.id), {}, '"word" holds numbers'),
        (df.withColumnRenamed("id", "y"), {}, '"y"', "keep"),
        (df, {"features": ["x"]}, "[x: float32[2], word: string]", "one for each"),
        (df, {"keep": ["z"]}, 'no column "z"'),
        (df, {"key": "z"}, 'no column "z"'),
        (df, {"device": "tpu"}, 'Unknown device "tpu"'),
    ]:
        with refused(*words):
            st.predict(rows, model, **options)
    with refused('"x"', "twice"):
        saved(
            tmp_path / "again", net, fitted.transform(df), features=["joined"], preprocessor=fitted
        )


def test_kept_columns_are_unchanged_whatever_their_type(spark, tmp_path):
    kept = [
        "CAST(id AS decimal(38, 10)) / 3",
        "TIMESTAMP '1500-01-01 00:00:00.000001'",
        "TIMESTAMP_NTZ '2024-03-31 02:30:00'",
        "if(id = 1, NULL, INTERVAL '1-2' YEAR TO MONTH)",
        "INTERVAL '1 02:03:04.5' DAY TO SECOND",
        "map(id, array(named_struct('a', 1, 'b', NULL + 1)))",
        "CAST(X'FF00' AS string)",
        "float('NaN')",
        "NULL",
    ]
    named = [f"{each} AS `c.{n}`" for n, each in enumerate(kept)]
    df = spark.range(0, 3, 1, 1).selectExpr("id", *named).withMetadata("id", {"unit": "m"})
    net = onnx_files.identity(tmp_path / "net", "int64[N]")
    scored = st.predict(df, saved(tmp_path, net, df, features=["id"]))
    assert scored.schema.fields[:-1] == df.schema.fields and scored.dtypes[-1] == ("y", "bigint")
    as_text = [f"hex(CAST(`{name}` AS string))" for name in df.columns]
    assert scored.selectExpr(*as_text).collect() == df.selectExpr(*as_text).collect()


def test_padded_rows_are_cut_back_and_a_null_is_named_or_gets_nulls(spark, tmp_path):
    rows = [[1, 2, 3], None, [4], None]
    df = spark.createDataFrame(list(enumerate(rows)), "id long, ids array<long>").coalesce(1)
    net = onnx_files.sums(tmp_path / "net")
    model = saved(tmp_path, net, df, features=["ids"], pad={"ids": st.Padding(7, left=True)})
    # The second batch has no good row.
    scored = st.predict(df, model, on_error="null", batch_size=3).orderBy("id").collect()
    assert [row.total for row in scored] == [6, None, 4, None]
    assert as_lists(row.running for row in scored) == [[1, 3, 6], None, [4], None]
    arrays = st.predict(df, model, on_error="null", as_arrays=True)
    assert values(arrays, "running") == [[1, 3, 6], None, [4], None]
    with pytest.raises(st.TensorError, match=r"ids: int64\[\?], and a row is null.*with id 1\."):
        st.to_numpy(st.predict(df, model, keep=[], key="id"))


def test_a_function_runs_if_it_is_trusted_and_needs_no_label(spark, tmp_path):
    def derive(df):
        if (df.word == "raise").any():
            raise ValueError("no such word")
        return df.assign(x=df.word.str.len() + df.price.astype(float) + df.when.dt.hour)

    df = spark.range(0, 3, 1, 1).selectExpr(
        "id",
        "array('ab', 'raise', 'c')[id] AS word",
        "CAST(id / 4 AS decimal(5, 2)) AS price",
        "TIMESTAMP '2024-01-01 07:00:00' AS when",
        "'y' AS label",
    )
    net, mapper = (
        onnx_files.identity(tmp_path / "net", "double[N]"),
        ml.BatchMapper(derive, batch_format="pandas"),
    )
    model = saved(tmp_path, net, df.where("id != 1"), preprocessor=mapper)
    inputs = json.loads((model / "manifest.json").read_text())["inputs"]
    assert [(each["name"], each["dtype"]) for each in inputs] == [
        ("word", "string"),
        ("price", "float64"),
        ("when", "string"),
    ]
    scored = st.predict(df.drop("label"), model, trust_code=True, on_error="null")
    assert values(scored, "y") == [9, None, 8.5]
    with refused("[derive]", "trust_code=True"):
        st.predict(df, model)
    with refused('"price" is string', "Cast it"):
        st.predict(df.withColumn("price", df.word), model, trust_code=True)
    with refused('no column "price"', "example"):
        st.predict(df.drop("price"), model, trust_code=True)


@pytest.mark.parametrize("width", [2, 200_000])
def test_executors_get_the_model_as_it_was_and_never_a_stale_one(spark, tmp_path, width):
    df, frames = st.from_numpy(spark, {"id": np.arange(2), "x": X[:2]}).coalesce(1), []
    for factor in (1, 2):
        model = saved(
            tmp_path, onnx_files.linear(tmp_path / "net", factor * np.eye(2, width)), {"x": X}
        )
        frames += [st.predict(df, model) for _ in range(2)]
        shutil.rmtree(model)
    for factor, scored in zip((1, 2), frames[1::2], strict=True):
        assert np.array_equal(st.to_numpy(scored)["y"][:, :2], factor * X[:2])
    with refused("no saved model"):
        st.predict(df, model)
    model = saved(tmp_path, onnx_files.linear(tmp_path / "net", 3 * np.eye(2, width)), {"x": X})
    os.truncate(model / "model.onnx", (model / "model.onnx").stat().st_size - 1)
    with refused("not those that its manifest"):
        st.predict(df, model)


@pytest.mark.parametrize("width", [2, 200_000])
def test_external_weights_reach_the_executors(spark, tmp_path, width):
    net = onnx_files.split(onnx_files.linear(tmp_path / "net", 5 * np.eye(2, width)))
    df, model = st.from_numpy(spark, {"x": X[:2]}).coalesce(1), saved(tmp_path, net, {"x": X})
    scored = st.predict(df, model)
    (model / "model.onnx.data").unlink()
    assert np.array_equal(st.to_numpy(scored)["y"][:, :2], 5 * X[:2])
    with refused("no saved model", "model.onnx.data"):
        st.predict(df, model)


def test_with_no_engine_each_python_worker_loads_the_model_once(spark, tmp_path, monkeypatch):
    class Witness:
        def __init__(self):
            self.made = time.monotonic()

        def __call__(self, batch):
            is_worker = "pyspark.worker" in sys.modules
            return {"x": np.array([[os.getpid(), self.made, is_worker]] * len(batch["id"]))}

    monkeypatch.setattr("spark_tensor._models._predict._ONNX_ENGINE", "absent.class")
    df, net = spark.range(0, 8, 1, 8), onnx_files.identity(tmp_path / "net", "double[N, 3]")
    model = saved(tmp_path, net, {"id": [1]}, preprocessor=ml.BatchMapper(Witness))
    seen = np.vstack([st.to_numpy(st.predict(df, model, trust_code=True))["y"] for _ in range(2)])
    assert seen[:, 2].all() and len(np.unique(seen, axis=0)) == len(set(seen[:, 0])) < 16


def test_a_stream_is_scored(spark, tmp_path):
    net = onnx_files.linear(tmp_path / "net", np.eye(2, 200_000)[:, ::-1])
    rows = spark.range(0, 3, 1, 1).selectExpr("id", "array(float(id), 1F) AS x")
    rows.write.parquet(str(tmp_path / "in"))
    stream = spark.readStream.schema(rows.schema).parquet(str(tmp_path / "in"))
    scored = st.predict(stream, saved(tmp_path, net, rows), as_arrays=True)
    writer = scored.selectExpr("id", "element_at(y, -1) AS y").writeStream.trigger(
        availableNow=True
    )
    writer.start(
        str(tmp_path / "out"), "parquet", checkpointLocation=str(tmp_path / "log")
    ).awaitTermination()
    assert values(spark.read.parquet(str(tmp_path / "out")), "y") == [0, 1, 2]


def test_a_classic_session_reaches_any_hadoop_file_system(spark, kind, tmp_path):
    if kind.startswith("connect"):
        pytest.skip("The client has no JVM.")
    (tmp_path / "mounted").mkdir()
    net = onnx_files.split(onnx_files.linear(tmp_path / "net", np.eye(2)))
    key = "fs.viewfs.mounttable.models.link./top"
    df, path = st.from_numpy(spark, {"id": np.arange(10), "x": X}), "viewfs://models/top/a b"
    spark.conf.set(key, (tmp_path / "mounted").as_uri())
    try:
        st.save_model(path, net, {"x": X}, features=["x"])
        with refused("exists"):
            st.save_model(path, net, df, features=["x"])
        assert [each.name for each in (tmp_path / "mounted").iterdir()] == ["a b"]
        assert np.array_equal(values(st.predict(df, path), "y"), X)
        with refused("no saved model"):
            st.predict(df, path + "c")
    finally:
        spark.conf.unset(key)


def test_a_function_sees_the_hours_of_training_whatever_the_example(spark, tmp_path):
    stage = ml.BatchMapper(lambda df: df.assign(x=df.t.dt.hour.astype("f4")), batch_format="pandas")
    net = onnx_files.identity(tmp_path / "net", "float[N]")

    def times(zone):
        return pa.table({"t": pa.array([0], pa.timestamp("s", zone))})

    with spark_settings(spark, {"spark.sql.session.timeZone": "America/New_York"}):
        df = spark.sql("SELECT 0 AS id, timestamp'2024-01-01 23:30' AS t")
        with refused('"t" is in UTC', "America/New_York"):
            saved(tmp_path, net, times("UTC"), preprocessor=stage)
        model = saved(tmp_path, net, times("US/Eastern"), preprocessor=stage)
        assert values(st.predict(df, model, trust_code=True), "y") == [23]

        naive = saved(tmp_path / "naive", net, times(None), preprocessor=stage)
        with refused("timestamp_ntz"):
            st.predict(df, naive, trust_code=True).collect()
        local = df.withColumn("t", df.t.cast("timestamp_ntz"))
        assert values(st.predict(local, naive, trust_code=True), "y") == [23]
