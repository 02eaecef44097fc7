"""Models whose rows differ in length, from save to serve."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import spark_tensor as st
from helpers import as_lists, collect_column, get, infer, post, refused, serving
from spark_tensor import Padding
from spark_tensor._models import _masks, _networks

import torch

ROWS = [[1, 2, 3], [4], [5, 6, 7, 8, 9], [2, 2]]


class Sums(torch.nn.Module):
    def forward(self, ids, real):
        kept = ids * real
        return {"total": kept.sum(1), "running": kept.cumsum(1)[..., None].expand(-1, -1, 2)}


class Careless(torch.nn.Module):
    def forward(self, ids, unused_mask):
        return {"mean": ids.double().mean(1), "twice": ids.repeat(1, 2)}


def all_close(left, right):
    return all(
        a.shape == b.shape and np.abs(a - b).max() < 1e-5 for a, b in zip(left, right, strict=True)
    )


def test_a_length_stays_free_and_outputs_are_cut_to_it(spark, tmp_path):
    df = spark.createDataFrame(list(enumerate(ROWS)), "id long, ids array<long>").coalesce(1)
    example = st.from_numpy(spark, {"ids": np.ones((2, 4), np.int64)})
    pad = {"ids": Padding(7, left=True, multiple_of=4)}
    st.save_model(tmp_path / "m", Sums(), example, features=["ids"], pad=pad)
    running = [[[n, n] for n in np.cumsum(row).tolist()] for row in ROWS]
    scored = st.predict(df, tmp_path / "m")
    assert collect_column(scored, "total") == list(map(sum, ROWS))
    assert as_lists(collect_column(scored, "running")) == running
    assert collect_column(st.predict(df, tmp_path / "m", as_arrays=True), "running") == running
    with refused("ids: int64[?]", "null"):
        st.to_numpy(st.predict(df.selectExpr("nullif(ids, array(4L)) AS ids"), tmp_path / "m"))

    def ask(data, shape, *more):
        ids = {"name": "ids", "datatype": "INT64", "shape": shape, "data": data}
        status, text = post(address, {"inputs": [ids, *more]})
        return (
            {each["name"]: each for each in json.loads(text)["outputs"]} if status == 200 else text
        )

    with serving(tmp_path / "m") as (address, _):
        for length in (-1, 5):
            answer = ask(ROWS, [4, length])
            assert answer["running.lengths"]["data"] == [3, 1, 5, 2]
            assert answer["running"]["shape"] == [4, 5, 2]
            assert answer["running"]["data"][10:14] == [4, 4, 0, 0]
        lengths = {"name": "ids.lengths", "datatype": "INT64", "shape": [2]}
        assert ask([1, 2, 3, 4], [2, 2], lengths | {"data": [2, 1]})["total"]["data"] == [3, 3]
        assert "from 0 to 2" in ask([1, 2, 3, 4], [2, 2], lengths | {"data": [3, 1]})
        assert "3 lists" in ask(ROWS, [3, -1]) and "null" in ask([[1], [None, 2]], [2, -1])
        assert "nested data" in ask(ROWS, [4, 3])


def test_a_network_that_padding_would_change_runs_each_length_apart(spark, tmp_path):
    df = st.from_numpy(spark, {"ids": [np.array(row) for row in ROWS]})
    with pytest.warns(match="gets no mask"):
        st.save_model(tmp_path / "m", Careless(), df, features=["ids"], pad={"ids": 0})
    with st.load_model(tmp_path / "m") as model:
        answer = model.predict([*ROWS, ROWS[0]])
    assert answer["mean"].tolist() == [2, 4, 7, 2, 2]
    assert as_lists(answer["twice"]) == [row * 2 for row in [*ROWS, ROWS[0]]]


class Pairs(torch.nn.Module):
    """Has 8 positions, and needs a value in each of its arguments."""

    def __init__(self):
        super().__init__()
        self.places = torch.nn.Embedding(8, 1)

    def forward(self, query, doc):
        return query.amax(1) + doc.amax(1) + 0 * self.places(torch.arange(doc.shape[1])).sum()


def test_each_padded_column_is_tried_within_the_network_s_limits(spark, tmp_path):
    rows = [([1, 2], [3] * 8), ([4], []), ([5, 6, 7], [1] * 8)]
    df = spark.createDataFrame(rows, "query array<long>, doc array<long>").coalesce(1)
    pad = dict.fromkeys(df.columns, Padding(mask=False))
    with pytest.warns(match="gets no mask"):
        st.save_model(tmp_path / "m", Pairs(), df, features=df.columns, pad=pad)
    assert collect_column(st.predict(df.where("size(doc) > 0"), tmp_path / "m"), "output") == [5, 8]


BERT = ["input_ids", "attention_mask", "token_type_ids"]


@pytest.mark.parametrize(
    ("takes", "features", "pad", "columns", "expected"),
    [
        (BERT, ["input_ids"], {"input_ids": 0}, [], BERT[:2]),
        (BERT, ["tokens"], {"tokens": 0}, [], ["tokens", "tokens_mask"]),
        (["x", "scale"], ["tokens"], {"tokens": 0}, [], ["tokens"]),
        (["x", "src_key_padding_mask"], ["tokens"], {"tokens": 0}, [], ["tokens"]),
        (["x", "x_mask"], ["tokens"], {"tokens": 0}, [], ["tokens", "tokens_mask"]),
        (["x", "mask"], ["ids", "real"], {"ids": 0, "real": 0}, [], ["ids", "real"]),
        (BERT, BERT[:2], {"input_ids": 0}, [], BERT[:2]),
        (BERT, BERT[:2], {"input_ids": 0}, BERT[:2], BERT[:2]),
        (BERT, BERT[::-1], dict.fromkeys(BERT, 0), BERT, BERT),
        (BERT, BERT[::2], dict.fromkeys(BERT[::2], 0), [], BERT),
        (BERT, ["input_ids"], {"input_ids": Padding(mask=False)}, [], ["input_ids"]),
        (["a", "b", "m"], ["a", "b"], {"a": Padding(mask="m")}, [], ["a", "b", "m"]),
        (
            ["q", "q_mask", "d", "d_mask"],
            ["q", "d"],
            {"q": 0, "d": 0},
            [],
            ["q", "q_mask", "d", "d_mask"],
        ),
    ],
)
def test_a_mask_goes_where_the_network_takes_one(takes, features, pad, columns, expected):
    network = _networks.Module(torch.nn.Identity(), None, "onnx")
    network.parameters, network.required = takes, []
    paddings = {
        name: each if isinstance(each, Padding) else Padding(each) for name, each in pad.items()
    }
    call = _masks.call(network, features, paddings, columns)
    assert call.features == expected
    masks = {each.mask_dtype.name for each in call.padded if each.mask}
    assert takes != BERT or masks <= {"int64"}
    assert {name for each in call.padded for name in (each.column, each.mask)} - {""} >= set(
        expected
    ) - {"b"}


@pytest.mark.deployed
def test_minilm_gives_what_transformers_does_from_save_to_serve(spark, tmp_path):
    import transformers

    name = "sentence-transformers/all-MiniLM-L6-v2"
    texts = [
        "Yes.",
        "A tensor is an ordinary column.",
        "It goes on " * 30,
        "Rows differ in length.",
    ]
    tokens = transformers.AutoTokenizer.from_pretrained(name)(texts)
    model = transformers.AutoModel.from_pretrained(name).eval()
    ragged = {key: [np.array(row) for row in tokens[key]] for key in BERT[:2]}
    with torch.no_grad():
        alone = [model(torch.tensor([row])) for row in tokens["input_ids"]]
    states = [each.last_hidden_state[0].numpy() for each in alone]
    df = st.from_numpy(spark, {"id": np.arange(4), **ragged})
    st.save_model(
        tmp_path / "m", model, df.limit(2), features=BERT[:2], pad=dict.fromkeys(BERT[:2], 0)
    )
    scored = st.predict(df, tmp_path / "m")
    assert all_close(collect_column(scored, "last_hidden_state"), states)
    assert all_close(
        collect_column(scored, "pooler_output"), [each.pooler_output[0].numpy() for each in alone]
    )

    def ask(rows):
        padded = {key: st.Ragged.from_rows(ragged[key][n] for n in rows).padded() for key in ragged}
        inputs = {key: each.values for key, each in padded.items()}
        answer = infer(
            address, inputs | {f"{key}.lengths": each.lengths for key, each in padded.items()}
        )
        pairs = zip(answer["last_hidden_state"], answer["last_hidden_state.lengths"], strict=True)
        return all_close([row[:length] for row, length in pairs], [states[n] for n in rows])

    with (
        serving(tmp_path / "m", "--max-wait-ms", "1500") as (address, _),
        ThreadPoolExecutor(3) as clients,
    ):
        assert all(clients.map(ask, [[0], [2, 1], [3, 0]]))
        assert "spark_tensor_batch_rows_count 3" not in get(address, "/metrics")[1]


def test_sql_pads_or_cuts_to_a_length(spark):
    df = st.from_numpy(spark, {"ids": [np.array(row) for row in ROWS[1:3]] + [None]})
    pad_to = st.functions.tensor_pad_to
    padded = df.select(pad_to("ids", 3).alias("a"), pad_to("ids", 3, -1, "left").alias("b"))
    assert as_lists(collect_column(padded, "a")) == [[4, 0, 0], [5, 6, 7], None]
    assert as_lists(collect_column(padded, "b")) == [[-1, -1, 4], [7, 8, 9], None]
    assert str(st.describe(padded)["a"]) == "fixed int64[3]"
