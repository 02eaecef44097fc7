import numpy as np
import pytest
import spark_tensor as st
from helpers import as_lists, refused
from spark_tensor._spark import _session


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
    nothing = spark.range(1).selectExpr("slice(array(1), 1, 0) AS `a.b`")
    assert st.pack(nothing, "a.b", 3, end_token=9).count() == 0
    for expression, words in [
        ("'text'", "string"),
        ("array(array(1))", "[1, 1]"),
        ("if(id = 0, null, array(1))", "a null"),
        ("array(1, null)", "null"),
    ]:
        with refused('"t"', words):
            of(expression)
    with refused("int8", "300"):
        of("array(1Y)", separator=300)


def examples(spark):
    rows = [
        ([10, 11], [-100, 11], [1, 2]),
        ([20, 21, 22, 23, 24], [-100, -100, 22, 23, 24], [1, 1, 2, 2, 3]),
        ([], [], []),
        ([30], [30], [4]),
        ([40, 41], [40, -100], [5, 6]),
    ]
    schema = "input_ids array<int>, labels array<int>, kinds array<tinyint>"
    return spark.createDataFrame(rows, schema).coalesce(1)


def test_aligned_columns_get_an_end_token_and_labels_ignore_edges_and_padding(spark):
    names, no = ["kinds", "labels", "input_ids"], -100
    found = st.to_numpy(st.pack(examples(spark), names, 7, end_token=999))
    assert {name: as_lists(column) for name, column in found.items()} == {
        "input_ids": [
            [20, 21, 22, 23, 24, 999, 0],
            [10, 11, 999, 40, 41, 999, 0],
            [30, 999, 0, 0, 0, 0, 0],
        ],
        "labels": [[no, no, 22, 23, 24, 999, no], [no, 11, 999, *[no] * 4], [no, 999, *[no] * 5]],
        "kinds": [[1, 1, 2, 2, 3, 3, 0], [1, 2, 2, 5, 6, 6, 0], [4, 4, 0, 0, 0, 0, 0]],
        "position_ids": [[0, 1, 2, 3, 4, 5, 0], [0, 1, 2, 0, 1, 2, 0], [0, 1, 0, 0, 0, 0, 0]],
        "segment_lengths": [[6], [3, 3], [2]],
    }
    assert [found[name].dtype for name in names] == [np.int8, np.int32, np.int32]


@pytest.mark.parametrize(
    ("too_long", "rows"),
    [
        ("split", [[20, 21, 22, 23, 24], [10, 11, 9, 30, 9], [40, 41, 9, 9, 0]]),
        ("truncate", [[20, 21, 22, 23, 24], [10, 11, 9, 30, 9], [40, 41, 9, 0, 0]]),
        ("drop", [[10, 11, 9, 30, 9], [40, 41, 9, 0, 0]]),
    ],
)
def test_long_documents_are_counted(spark, too_long, rows):
    with pytest.warns(UserWarning, match=f"1 of 5 documents .* 5 tokens.* has 6.* {too_long} them"):
        df = st.pack(examples(spark), ["input_ids", "labels"], 5, end_token=9, too_long=too_long)
    assert st.to_numpy(df)["input_ids"].tolist() == rows


def test_aligned_columns_refuse_what_would_train_wrongly(spark):
    df, both = examples(spark), ["input_ids", "labels"]
    with refused("1 of 5 documents", "row of 4", "too_long"):
        st.to_numpy(st.pack(df, both, 4))
    with refused('2 values in "input_ids" and 1 in "labels"'):
        st.to_numpy(st.pack(df.selectExpr("input_ids", "array(1) AS labels"), both, 8))
    unsigned = st.from_numpy(spark, dict.fromkeys(both, np.ones((1, 2), np.uint16)))
    with refused("uint16", "-100"):
        st.to_numpy(st.pack(unsigned, both, 8))
    with pytest.warns(UserWarning, match='"labels" is not packed'):
        st.pack(df, "input_ids", 8)
    with refused("attention_mask"):
        st.pack(df.withColumnRenamed("kinds", "attention_mask"), [*both, "attention_mask"], 8)
    with refused("Two columns", "labels"):
        st.pack(df, [*both, "labels"], 8)
    with refused("end_token"):
        st.pack(df, both, 8, separator=1)
    with refused("too_long", "'cut'"):
        st.pack(df, both, 8, too_long="cut")


def test_a_dataframe_a_table_and_a_snapshot_give_the_loss_of_the_examples(spark, tmp_path):
    import language_models

    model, rows = language_models.tiny("llama"), language_models.examples()
    df = spark.createDataFrame(rows, "input_ids array<int>, labels array<int>").coalesce(1)
    df = st.pack(df, ["input_ids", "labels"], language_models.LENGTH)
    st.to_plain(df).write.parquet(str(tmp_path / "table"))
    for batches in (
        st.iter_torch_batches(df),
        st.open(tmp_path / "table").loader(ragged="segment_lengths"),
        st.snapshot(df, str(tmp_path / "snapshot")).loader(),
    ):
        (loss,) = [model(**st.packed_inputs(batch, model)).loss.item() for batch in batches]
        assert loss == pytest.approx(language_models.one_by_one(model, rows).item(), rel=1e-5)


@pytest.mark.filterwarnings("ignore:.*documents are longer", "ignore:.*is not packed")
@pytest.mark.parametrize(
    ("names", "options"),
    [
        (["t"], {}),
        (["labels", "t"], {"separator": 7, "too_long": "split"}),
        (["t", "labels", "u"], {"end_token": 7, "too_long": "split"}),
    ],
)
def test_python_packs_the_same_rows_as_java(spark, kind, monkeypatch, names, options):
    if kind != "jar":
        pytest.skip("It holds the two routes equal in one session.")
    # The first partition is over the limit of a batch's bytes, and the second has empty documents.
    many = 3000 // len(names)
    lengths = f"int(pmod(hash(id), if(id < {many}, 1500, 9)))"
    lists = spark.range(0, 2 * many, 1, 2).selectExpr(
        f"slice(sequence(id, id + 1500), 1, {lengths}) t"
    )
    lists = lists.selectExpr(
        "t", "transform(t, n -> if(n % 3 = 0, -100, n)) labels", "reverse(t) u"
    )
    for df in (lists, lists.selectExpr("tensor_as_ragged(t) AS t", "labels", "u")):
        java = st.pack(df, [name.upper() for name in names], 1024, **options)
        with monkeypatch.context() as patch:
            patch.setattr(_session, "in_jvm", lambda spark: False)
            python = st.pack(df, names, 1024, **options)
        assert python.schema == java.schema
        hashes = [f"xxhash64(tensor_to_cell({name}))" for name in java.columns]
        assert python.selectExpr(*hashes).collect() == java.selectExpr(*hashes).collect()
