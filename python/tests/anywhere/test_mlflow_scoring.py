"""Scores DataFrames with MLflow's models."""

import shutil

import mlflow_models as models
import numpy as np
import pytest
import spark_tensor as st
from helpers import collect_column, refused
from mlflow_models import ANSWERS, ROWS

pytestmark = pytest.mark.usefixtures("working_folder")


@pytest.fixture
def spark_udf(spark, kind):
    if kind not in ("no-jar", "connect-no-jar"):
        pytest.skip(
            "The jar has no part in spark_udf, and each worker takes seconds to import MLflow."
        )
    import mlflow.pyfunc

    return lambda folder, **options: mlflow.pyfunc.spark_udf(spark, str(folder), **options)


def test_predict_keeps_the_version_that_an_alias_had(spark, tmp_path):
    df = spark.range(0, 6, 1, 3)
    with models.local_registry(tmp_path) as client:
        for name, dtype in {"a": "int64", "b": "int32"}.items():
            saved = models.echo(tmp_path / name, {"id": (dtype, [])})
            st.mlflow.log_model(saved, registered_model_name="echo")
        client.set_registered_model_alias("echo", "champion", "1")
        scored = st.predict(df, "models:/echo@champion")
        client.set_registered_model_alias("echo", "champion", "2")
        moved = st.predict(df.selectExpr("int(id) AS id"), "models:/echo@champion")
    shutil.rmtree(tmp_path / "mlruns")  # No task goes back to MLflow.
    assert [each.dtypes[-1] for each in (scored, moved)] == [
        ("id_out", "bigint"),
        ("id_out", "int"),
    ]
    assert collect_column(scored, "id_out") == list(range(6))
    local = st.predict(df, models.wrapped(tmp_path / "a"))
    assert collect_column(local, "id_out") == list(range(6))


def test_spark_udf_takes_and_gives_every_kind(spark, spark_udf, tmp_path):
    schema = (
        "city string, photo binary, count long, km float, grid array<array<int>>, ids array<int>"
    )
    df = spark.createDataFrame(list(zip(*ROWS.values(), strict=True)), schema).coalesce(1)
    udf = spark_udf(models.wrapped(models.of_every_kind(tmp_path / "m")))
    rows = df.select(udf().alias("out")).select("out.*").collect()
    assert {name: [row[name] for row in rows] for name in ANSWERS} == ANSWERS


def test_spark_udf_takes_tensors_and_keeps_a_lone_output_s_shape(spark, spark_udf, tmp_path):
    columns = {
        "number": np.float32([1, 2]),
        "vector": np.float32([[1, 2], [3, 4]]),
        "matrix": np.arange(8, dtype=np.float32).reshape(2, 2, 2),
        "cube": np.arange(8, dtype=np.float32).reshape(2, 2, 1, 2),
        "ragged": [np.float32([1, 2, 3]), np.float32([4])],
    }
    calls = []
    for name, rows in columns.items():
        shape = [-1] if name == "ragged" else list(rows.shape[1:])
        folder = models.wrapped(models.echo(tmp_path / name, {name: ("float32", shape)}))
        calls.append(spark_udf(folder)().alias(name))
    scored = st.from_numpy(spark, columns).coalesce(1).select(*calls)
    rows = scored.withColumn("ragged", scored["ragged.ragged_out"]).collect()
    for name, expected in columns.items():
        assert [row[name] for row in rows] == [each.tolist() for each in expected]


def test_stored_code_runs_only_where_the_caller_trusts_it(spark, spark_udf, tmp_path):
    folder = models.wrapped(models.with_code(tmp_path / "m"))
    df = st.from_numpy(spark, {"ids": [np.array([1, 2, 3]), np.array([4])]}).coalesce(1)
    udf = spark_udf(folder, extra_env={"SPARK_TENSOR_TRUST_CODE": "true"})
    assert [row[0] for row in df.select(udf()["ids_out"]).collect()] == [[2, 4, 6], [8]]
    with refused("SPARK_TENSOR_TRUST_CODE"):
        df.select(spark_udf(folder)()).collect()
    with refused("trust"):
        st.predict(df, folder)


def test_an_input_example_may_have_spark_s_decimals(spark, tmp_path):
    import mlflow.models
    import mlflow.pyfunc

    example = spark.sql("SELECT 19.99 AS price, 9007199254740993BD AS n").toPandas()
    saved = models.echo(tmp_path / "m", {"price": ("float64", []), "n": ("int64", [])})
    folder = str(tmp_path / "wrapped")
    st.mlflow.save_model(saved, folder, input_example=example)
    stored = mlflow.models.Model.load(folder).load_input_example(folder)
    answer = mlflow.pyfunc.load_model(folder).predict(stored)
    assert answer.to_dict("list") == {"price_out": [19.99], "n_out": [2**53 + 1]}
