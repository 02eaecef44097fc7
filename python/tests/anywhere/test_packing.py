import numpy as np
import pytest
import spark_tensor as st
from helpers import as_lists, refused
from spark_tensor._spark import _packing


def packed(spark, documents, length, **options):
    df = st.from_numpy(spark, {"tokens": documents}, ragged=["tokens"])
    return st.to_numpy(st.pack(df.coalesce(1), "tokens", length, **options))


def test_documents_stay_whole_unless_they_fit_no_row(spark):
    documents = [np.arange(10 * i, 10 * i + n) for i, n in enumerate([1, 6, 0, 3, 2], 1)]
    found = packed(spark, documents, 4)
    assert as_lists(found["tokens"]) == [[20, 21, 22, 23], [40, 41, 42, 10], [24, 25, 50, 51]]
    assert as_lists(found["position_ids"]) == [[0, 1, 2, 3], [0, 1, 2, 0], [0, 1, 0, 1]]
    assert as_lists(found["segment_lengths"]) == [[4], [3, 1], [2, 2]]


def test_documents_lie_end_to_end_with_a_separator(spark):
    found = packed(spark, [np.uint16([1, 2, 3]), np.uint16([4]), np.uint16([5])], 3, separator=9)
    assert as_lists(found["tokens"]) == [[1, 2, 3], [9, 4, 9], [5, 9, 0]]
    assert as_lists(found["segment_lengths"]) == [[3], [1, 2], [2]]
    assert found["tokens"].dtype == np.uint16


@pytest.mark.parametrize("separator", [None, -1])
def test_long_tailed_lengths_waste_little_and_lose_nothing(spark, separator):
    lengths = np.random.default_rng(0).lognormal(5, 1.3, 2000).astype(int) + 1
    tokens = np.arange(1, lengths.sum() + 1, dtype=np.int32)
    found = packed(spark, np.split(tokens, lengths.cumsum()[:-1]), 1024, separator=separator)
    rows = found["tokens"]
    assert np.array_equal(np.sort(rows[rows > 0]), tokens) and (rows == 0).mean() < 0.02
    assert (rows == -1).sum() == (0 if separator is None else 2000)
    assert [each.sum() for each in found["segment_lengths"]] == (rows != 0).sum(1).tolist()
    if separator is None:
        assert len(found["segment_lengths"].values) == np.ceil(lengths / 1024).sum()


def test_arrays_are_packed_and_other_rows_refused(spark):
    def of(expression, **options):
        df = spark.range(1).selectExpr(f"{expression} AS t")
        return st.to_numpy(st.pack(df, "t", 3, **options))["t"].tolist()

    assert of("array(7, 8)") == [[7, 8, 0]]
    for expression, words in [
        ("'text'", "string"),
        ("array(array(1))", "[1, 1]"),
        ("if(id = 0, null, array(1))", "a null"),
    ]:
        with refused('"t"', words):
            of(expression)
    with refused("int8", "300"):
        of("array(1Y)", separator=300)


@pytest.mark.parametrize("separator", [None, 7])
def test_python_packs_the_same_rows_as_java(spark, kind, separator):
    if kind != "jar":
        pytest.skip("It holds the two routes equal in one session.")
    # The first partition is over the limit of a batch's bytes, and the second has empty documents.
    lengths = "int(pmod(hash(id), if(id < 3000, 1500, 9)))"
    lists = spark.range(0, 6000, 1, 2).selectExpr(f"slice(sequence(id, id + 1500), 1, {lengths}) t")
    for df in (lists, lists.selectExpr("tensor_as_ragged(t) AS t")):
        java = st.pack(df, "T", 1024, separator=separator)
        python = _packing._in_arrow(df, "t", 1024, separator)
        assert python.schema == java.schema
        hashes = [f"xxhash64(tensor_to_cell({name}))" for name in java.columns]
        assert python.selectExpr(*hashes).collect() == java.selectExpr(*hashes).collect()
