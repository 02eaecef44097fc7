"""Tensors inside arrays, structs and maps come as tensors, and never as their cells."""

import numpy as np
import pytest
import spark_tensor as st
from helpers import identical, refused

import torch

ROWS = np.arange(12, dtype=np.int16).reshape(2, 2, 3)


@pytest.fixture(scope="module")
def nested(session):
    df = st.from_numpy(session, {"x": ROWS}).coalesce(1).selectExpr("collect_list(x) AS xs")
    return df.selectExpr(
        "xs",
        "named_struct('x', xs[0], 'raw', X'D401', 'more', array(xs[1], NULL)) AS pair",
        "map('k', xs[1]) AS named",
    )


def check(row):
    assert identical(row["xs"], list(ROWS))
    assert identical(row["pair"]["x"], ROWS[0]) and row["pair"]["raw"] == b"\xd4\x01"
    assert identical(row["pair"]["more"], [ROWS[1], None])
    assert identical(dict(row["named"])["k"], ROWS[1])
    return row


def first(batch):
    return {name: column[0] for name, column in batch.items()}


def test_a_loader_gives_the_tensors(spark, nested):
    for options in ({}, {"shuffle_seed": 1}, {"batch_format": "pandas"}, {"transform": dict}):
        (batch,) = st.iter_batches(nested, threads=1, **options)
        check(first(batch))
    check(first(st.to_numpy(nested)))
    (batch,) = st.iter_torch_batches(nested)
    assert torch.equal(torch.stack(batch["xs"][0]), torch.from_numpy(ROWS))
    with refused('"xs"', "tensors inside", "batch_format"):
        list(st.iter_batches(nested, batch_format="pyarrow"))


def test_a_function_gets_the_tensors_and_may_return_them(spark, nested):
    doubled = st.map(nested, lambda row: row | {"xs": [x * 2 for x in row["xs"]]})
    assert doubled.schema["xs"].dataType == nested.schema["xs"].dataType
    halved = st.map_batches(
        doubled,
        lambda batch: batch | {"xs": [[x // 2 for x in row] for row in batch["xs"]]},
    )
    check(halved.first())


def test_opened_data_gives_the_tensors(spark, nested, tmp_path):
    nested.write.parquet(str(tmp_path / "table"))
    for data in (st.snapshot(nested, tmp_path / "snapshot"), st.open(tmp_path / "table")):
        (batch,) = data.loader(use_torch=False)
        check(first(batch))
        check(data[0])
