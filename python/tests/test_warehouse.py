"""Tables as a warehouse has them: decimals, dates, timestamps, structs and arrays of strings."""

import decimal
import json
import urllib.request
import zlib

import numpy as np
import pytest
import spark_tensor as st
from helpers import as_lists, collect_column, refused, serving
from pyspark.ml import Pipeline, PipelineModel
from spark_tensor import ml

import torch

ROWS = """
SELECT * FROM VALUES
  (0, 0.10BD, date'1969-12-31', timestamp'1969-12-31 23:59:59.5Z', 20, array('b', 'a'), array(7L)),
  (1, 2.50BD, date'1970-01-03', timestamp'2024-01-01 00:00:01.25Z', 40, array(), array(9L, 7L)),
  (2, 4.90BD, null, timestamp'1970-01-01 00:00:00Z', 30, array('c'), array())
AS t(id, price, day, time, age, tags, seen)
"""


@pytest.fixture
def table(spark):
    user = "named_struct('age', age, 'home', named_struct('city', 'c' || id)) AS user"
    return spark.sql(ROWS).selectExpr("*", user).drop("age").coalesce(1)


def test_named_dtypes_load_decimals_dates_times_and_fields_as_numbers(table, tmp_path):
    options = {
        "dtypes": {"price": "float64", "day": "int32", "time": "float64"},
        "fill": {"day": 9},
    }
    table = table.drop("seen")
    (direct,) = st.iter_batches(table, **options)
    for batch in (direct, st.snapshot(table, tmp_path / "s").take([0, 1, 2], **options)):
        assert batch["price"].tolist() == [0.1, 2.5, 4.9]
        assert as_lists(batch["day"]) == [[-1, 2, 9], [True, True, False]]
        assert batch["time"].tolist() == [-0.5, 1704067201.25, 0]
    (batch,) = st.iter_torch_batches(table, dtypes={"time": "int64", "user.age": "float32"})
    assert as_lists([batch["time"], batch["user.age"]]) == [[-1, 1704067201, 0], [20, 40, 30]]
    assert next(st.iter_batches(table, dtypes="float32"))["price"][0] == decimal.Decimal("0.1")
    with refused('"price"', "floating"):
        list(st.iter_batches(table, dtypes={"price": "int64"}))


def test_encoders_take_arrays_and_tell_their_categories(table):
    gaps = table.selectExpr("id", "if(id = 0, null, array('c', null, 'new')) AS tags")
    ordinal = ml.TensorOrdinalEncoder(["tags", "seen"], keepUnknown=True).fit(table)
    assert as_lists(collect_column(ordinal.transform(table), "seen")) == [[0], [1, 0], []]
    found = collect_column(ordinal.transform(gaps.join(table.drop("tags"), "id")), "tags")
    assert as_lists(found) == [None, [2, 3, 3], [2, 3, 3]]
    assert (ordinal.categories("seen"), ordinal.cardinality("tags")) == ([7, 9], 4)
    hot = ml.TensorOneHotEncoder("tags").fit(table)
    assert as_lists(collect_column(hot.transform(table), "tags")) == [
        [1, 1, 0],
        [0, 0, 0],
        [0, 0, 1],
    ]
    hashing = ml.TensorHashingEncoder(["tags", "id"], outputCols=["t", "i"], buckets=1000).fit(
        table
    )
    hashed = hashing.transform(table)
    assert as_lists(collect_column(hashed, "t"))[0] == [
        zlib.crc32(each) % 1000 for each in (b"b", b"a")
    ]
    assert collect_column(hashed, "i")[2] == zlib.crc32(b"2") % 1000
    assert hashing.cardinality("t") == 1000
    with refused('"t" is hashed'):
        hashing.categories("t")
    with refused('"tags" has a null'):
        ml.TensorHashingEncoder("tags", buckets=9).fit(gaps).transform(gaps).collect()


class Clicks(torch.nn.Module):
    def forward(self, dense, tags, ends, city):
        sums = torch.cat([tags.new_zeros(1), (tags + 1).cumsum(0)])[ends]
        return dense.sum(1) + 10 * (sums[1:] - sums[:-1]) + 100 * city


def test_a_raw_table_goes_from_fitting_to_prediction_and_serving(table, tmp_path):
    stages = [
        ml.TensorMinMaxScaler("price", outputCols="scaled"),
        ml.Concatenator(include=["scaled", "price", "user.age"]),
        ml.TensorOrdinalEncoder(["tags", "user.home.city"]),
    ]
    Pipeline(stages=stages).fit(table).save(str(tmp_path / "pipeline"))
    steps = ml.chain(PipelineModel.load(str(tmp_path / "pipeline")))
    assert steps.transform(table).columns[len(table.columns) :] == [
        "user.home.city",
        "scaled",
        "features",
    ]
    features = ["features", "tags", "user.home.city"]
    st.save_model(tmp_path / "model", Clicks(), table, features=features, preprocessor=steps)
    expected = [50.1, 143, 265.9]
    assert np.allclose(collect_column(st.predict(table, tmp_path / "model"), "output"), expected)
    inputs = {
        "price": ("FP64", [1], [0.1]),
        "tags": ("BYTES", [1, 2], ["b", "a"]),
        "user.age": ("INT32", [1], [20]),
        "user.home.city": ("BYTES", [1], ["c0"]),
    }
    keys = ("name", "datatype", "shape", "data")
    body = {"inputs": [dict(zip(keys, (k, *v), strict=True)) for k, v in inputs.items()]}
    with serving(tmp_path / "model") as (address, _):
        url, data = f"http://{address}/v2/models/m/infer", json.dumps(body).encode()
        with urllib.request.urlopen(url, data) as answer:
            assert np.allclose(json.load(answer)["outputs"][0]["data"], expected[:1])
