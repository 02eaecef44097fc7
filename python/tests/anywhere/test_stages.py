"""The stages of `ml` fit, apply and save alike in every kind of session."""

import json
import zlib
from pathlib import Path

import numpy as np
import onnx_files
import pyspark
import pytest
import spark_tensor as st
from helpers import as_lists, collect_column, refused
from pyspark.ml import Pipeline, PipelineModel
from pyspark.ml.linalg import Vectors
from pyspark.sql import functions as sql
from spark_tensor import ml

STORED = Path(__file__).parents[1] / "stored"
APPLIED = "spark.tensor.applied"
ROWS = """
SELECT * FROM VALUES
  (0L, 1, 'b', array(1D, 10D), 2.50, named_struct('age', 20), array('ｚ', '😀'), true),
  (1L, NULL, 'a', array(3D, NULL), 10.00, named_struct('age', 30), array(), NULL),
  (2L, 10, NULL, array(double('NaN'), 10D), NULL, named_struct('age', 40), NULL, false),
  (3L, 1, 'b', NULL, 2.50, named_struct('age', 30), array('a\\u001b', NULL), false)
AS v(id, n, word, list, price, user, tags, flag)
"""


@pytest.fixture
def rows(spark):
    """Its first partition has one row, and its second the others."""
    table = spark.sql(ROWS)
    return table.where("id = 0").coalesce(1).union(table.where("id > 0").coalesce(1))


def steps(model):
    return [step for text in model._chain() for step in json.loads(text)["steps"]]


def columns(df):
    found = df.collect()
    return {
        name: [np.asarray(row[name]).tolist() for row in sorted(found, key=lambda row: row.id)]
        for name in df.columns
    }


def test_a_scaler_fits_each_element_and_shows_its_statistics(rows):
    near = rows.withColumn("near", sql.expr("if(id = 1, 0.1D + 0.2D, 0.3D)"))
    fitted = ml.TensorStandardScaler(["LIST", "price", "user.age", "near"]).fit(near)
    found = fitted.statistics("list")
    assert np.array(found).tolist() == [[2, 10], [1, 0], [1, 10], [3, 10]]
    assert np.allclose(fitted.statistics("price"), [5, np.std([2.5, 10, 2.5]), 2.5, 10])
    assert "list: mean [2 10], std [1 0], min [1 10], max [3 10]" in repr(fitted)
    assert steps(fitted)[0]["scale"] == [1, 1]
    with refused('"n"', "'list'"):
        fitted.statistics("n")
    result = fitted.transform(near.where("id != 1"))
    assert result.columns == [*near.columns, "user.age"]
    assert str(st.TensorSpec.of(result.schema["list"])) == "fixed float32[2]"
    scaled = columns(result)
    assert scaled["near"] == [0, 0, 0]
    assert (scaled["list"][0], scaled["list"][2], scaled["price"][1]) == ([-1, 0], None, None)
    assert np.allclose(scaled["user.age"], [-(2**0.5), 2**0.5, 0])


def test_channels_are_scaled_across_ragged_rows(spark):
    images = [np.array([[0, 100]]), None, np.array([[2, 300], [4, 500]])]
    df = st.from_numpy(spark, {"id": np.arange(3), "x": images}).coalesce(2)
    fitted = ml.TensorMinMaxScaler("x", axis=-1).fit(df)
    scaled = fitted.transform(df)
    assert as_lists(collect_column(scaled, "x")) == [[[0, 0]], None, [[0.5, 0.5], [1, 1]]]
    assert columns(fitted.inverse_transform(scaled, "x"))["x"] == as_lists(images)
    with refused('"x"', "one shape"):
        ml.TensorMinMaxScaler("x").fit(df)


def test_encoders_and_imputers_store_the_steps_and_the_marks_that_java_does(rows):
    stages = [
        ml.TensorImputer(["word", "flag"], strategy="most_frequent"),
        ml.TensorImputer("list"),
        ml.TensorOrdinalEncoder(["tags", "price", "n"], keepUnknown=True),
        ml.TensorOneHotEncoder("word"),
        ml.TensorHashingEncoder("id", outputCols="hashed", buckets=1000),
    ]
    fitted = ml.chain(
        *(stage.fit(rows) for stage in stages),
        ml.TensorNormalizer("list", mean=[1e-5, 2e7], std=[1, 0.5], dtype="float64"),
    )
    assert [step["fill"] for step in steps(fitted)[:3]] == [["b"], ["0"], ["2.0", "10.0"]]
    # Strings are in the order of UTF-16, and numbers in their own.
    assert fitted.categories("tags") == ["a\x1b", "😀", "ｚ"]
    assert (fitted.categories("price"), fitted.cardinality("n")) == ([2.5, 10], 3)
    result = fitted.transform(rows)
    marks = {name: result.schema[name].metadata[APPLIED] for name in ("list", "tags")}
    assert marks == {"list": [-416292201, 2022609601], "tags": [-1200785965]}
    found = columns(result)
    assert found["word"] == [[0, 1], [1, 0], [0, 1], [0, 1]]
    assert found["tags"] == [[2, 1], [], None, [0, 3]]
    assert (found["price"], found["flag"]) == ([0, 1, 2, 0], [True, False, False, False])
    assert found["list"][3] == [2 - 1e-5, (10 - 2e7) * 2]
    assert found["hashed"][2] == zlib.crc32(b"2") % 1000


def test_a_tie_goes_to_the_category_that_sorts_first(spark):
    df = spark.sql("SELECT explode(array(10, 9, 10, 9, 1)) AS n")
    assert steps(ml.TensorImputer("n", strategy="most_frequent").fit(df))[0]["fill"] == ["9"]


def test_a_concatenator_fitted_with_a_label_works_without_it(spark):
    given = [(7, Vectors.sparse(2, {1: 5}), [[1, 2]], "cat")]
    df = spark.createDataFrame(given, ["id", "vector", "nested", "label"]).coalesce(1)
    fitted = ml.Concatenator(exclude="label").fit(df)
    assert fitted.transform(df.drop("label")).first().features.tolist() == [7, 0, 5, 1, 2]
    with refused('no column "nested"'):
        fitted.transform(df.drop("nested"))
    with refused('"label" holds no numbers'):
        ml.Concatenator().fit(df.select("label"))
    with refused('"id" has 16777217', "dtype"):
        ml.Concatenator().fit(spark.range(16_777_215, 16_777_218, 1, 1))


def test_what_cannot_be_fitted_is_refused(rows):
    for words, stage, df in [
        (("an infinity",), ml.TensorMinMaxScaler("x"), rows.selectExpr("double('inf') AS x")),
        (("no rows",), ml.TensorOneHotEncoder("word"), rows.where("id = 2")),
        (("a Double", "no category"), ml.TensorOneHotEncoder("list"), rows),
        (('"n"', "int32 cannot hold 0.5"), ml.TensorImputer("n", fillValue=0.5), rows),
        (("takes no fillValue",), ml.TensorImputer("n", strategy="mean", fillValue=0), rows),
        (("has no buckets",), ml.TensorHashingEncoder("n"), rows),
        (("name of its own",), ml.TensorImputer(["n", "id"], outputCols=["id", "x"]), rows),
        (('no column "absent"',), ml.TensorStandardScaler("absent"), rows),
    ]:
        with refused(*words):
            stage.fit(df)


def test_other_columns_come_through_whatever_their_type(spark):
    given = [(0, Vectors.dense(1, 2)), (1, None)]
    df = st.from_numpy(spark, {"id": np.arange(2), "tensor": np.ones((2, 2), np.uint8)}).join(
        spark.createDataFrame(given, ["id", "vector"]).hint("broadcast"), "id"
    )
    others = {
        "a.b`c": "9007199254740993 + id",
        "months": "make_ym_interval(1, int(id))",
        "twins": "named_struct('a', id, 'a', 'text')",
        "map": "map(1, array(timestamp'1500-01-01 00:00:00.000001'))",
        "void": "NULL",
        "wide": "12345678901234567890.123456789012345678",
    }
    if not pyspark.__version__.startswith("3."):
        others |= {"variant": "parse_json('{\"a\": 1}')", "loose": "'A' COLLATE UTF8_LCASE"}
        others["spans"] = "array(make_interval(1, 2, 3, 4, 5, 6, 7.000001))"
    own = [sql.expr(text).alias(name, metadata={"note": 1}) for name, text in others.items()]
    df = df.select("*", *own).coalesce(1)
    result = ml.TensorNormalizer("id", outputCol="z", mean=1, std=2).transform(df).drop("z")

    def described(frame):
        texts = frame.toDF(*(f"c{i}" for i in range(len(frame.columns))))
        casts = [f"string({name})" for name in texts.columns[3:]]
        values = texts.selectExpr("c0", "c1", "c2", *casts).collect()
        types = [(f.name, f.dataType.simpleString(), f.metadata) for f in frame.schema]
        return types, sorted(map(str, values))

    assert described(result) == described(df)
    assert not result.schema["wide"].nullable


def test_a_bad_image_is_named(spark):
    df = spark.sql("SELECT 'a.png' AS path, binary('none') AS image")
    with refused('with path "a.png"'):
        ml.ImagePreparer("image", resize=(2, 2)).transform(df).collect()


def test_predictions_are_mapped_back_in_a_dataframe(spark):
    stored = {"version": 1, "steps": []}
    fitted = ml.chain(
        ml.PreprocessorModel([json.dumps(stored)]), ml.TensorNormalizer("sales", mean=100, std=10)
    )
    df = spark.sql(
        "SELECT *, 0 AS label FROM VALUES (0, 1F, array(0F, 1F)), (1, NULL, NULL) AS v(id, next, scores)"
    ).withMetadata("label", {"sparktensor.classes": ["cat", "dog"]})
    found = columns(fitted.inverse_transform(df.coalesce(1), {"next": "sales", "scores": "label"}))
    assert (found["next"], found["predicted_label"]) == ([110, None], ["dog", None])


def test_a_saved_model_maps_its_outputs_back(spark, tmp_path):
    x = np.array([[1, 2], [3, -1], [np.nan, 0]], np.float32)
    network = onnx_files.write(
        tmp_path / "net.onnx",
        "(float[N, 2] x) => (float[N, 2] next, float[N, 2] scores)",
        "next = Identity(x) scores = Identity(x)",
    )
    options = {"features": ["x"], "classes": {"label": ["cat", "chèvre"]}}
    options["preprocessor"] = ml.TensorNormalizer("sales", mean=100, std=10)
    for words, targets in [
        (("none of that reaches",), {"scores": "label"}),
        (('no output "other"',), {"other": "sales"}),
        (("Give a dict",), "sales"),
    ]:
        with refused(*words):
            st.save_model(tmp_path / "model", network, {"x": x[:2]}, targets=targets, **options)
    targets = {"next": "sales", "scores": "label"}
    st.save_model(tmp_path / "model", network, {"x": x[:2]}, targets=targets, **options)
    df = st.from_numpy(spark, {"id": np.arange(3), "x": x}).coalesce(1)
    with st.load_model(tmp_path / "model") as model:
        assert list(model.outputs.values()) == ["float64[2]", "float32[2]", "string"]
        assert len(model.predict({"x": x[:0]})["predicted_label"]) == 0
        loaded = {name: rows.tolist() for name, rows in model.predict({"x": x}).items()}
    for found in (loaded, columns(st.predict(df, tmp_path / "model"))):
        assert (found["next"][:2], found["scores"][0]) == ([[110, 120], [130, 90]], [1, 2])
        assert found["predicted_label"] == ["chèvre", "cat", None]


def test_stages_and_pipelines_are_saved_and_loaded(spark, kind, tmp_path):
    df, path = spark.range(0, 3, 1, 1), str(tmp_path / "stage")
    ml.TensorMinMaxScaler("other").save(path)
    fitted = Pipeline(stages=[ml.TensorMinMaxScaler("id")]).fit(df)
    ml.chain(fitted).write().overwrite().save(path)
    assert ml.PreprocessorModel.load(path).statistics("id").max == 2
    if kind.startswith("connect") and pyspark.__version__.startswith("3."):
        return  # Its PipelineModel needs the JVM to save and to load.
    fitted.save(str(tmp_path / "pipeline"))
    assert steps(ml.chain(PipelineModel.load(str(tmp_path / "pipeline")))) == steps(
        ml.chain(fitted)
    )
    pictures = np.arange(96, dtype=np.uint8).reshape(2, 4, 4, 3)
    df = st.from_numpy(spark, {"picture": pictures, "word": ["a", "b"]}).coalesce(1)
    for release in STORED.glob("*/pipeline"):
        found = st.to_numpy(PipelineModel.load(str(release)).transform(df))
        assert np.allclose(found["picture"][:, :, 0, 0], pictures[:, 1, 1])
        assert found["word"].tolist() == [zlib.crc32(word) % 1000 for word in (b"a", b"b")]


def test_every_release_s_image_preparer_gives_the_same_bits(spark):
    photos = (np.arange(594) ** 2 % 251).astype(np.uint8).reshape(2, 9, 11, 3)
    df = st.from_numpy(spark, {"photo": photos}).coalesce(1)
    releases = list(STORED.glob("*/chain"))
    assert releases
    for release in releases:
        pixels = st.to_numpy(ml.PreprocessorModel.load(str(release)).transform(df))["photo"]
        assert pixels.tobytes() == np.load(release.with_name("photos.npy")).tobytes()
