"""Small batches travel in blocks, and nothing but the speed shows it."""

import types

import numpy as np
import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import collect_column, identical, random_array, refused
from pyspark.sql.types import LongType, StructField, StructType
from spark_tensor import Ragged, TensorSpec
from spark_tensor._spark import _arrow_batches, _reader, _writer
from spark_tensor._tensor import _cells, _results

SCHEMA = StructType([TensorSpec("ragged", "int8").field("x"), StructField("n", LongType())])


@pytest.fixture
def clock(monkeypatch):
    fake = types.SimpleNamespace(now=0.0, monotonic=lambda: fake.now)
    monkeypatch.setattr(_arrow_batches, "time", fake)
    return fake


def encode_results(results):
    batches = ({name: _results.column_of(v) for name, v in each.items()} for each in results)
    writer = _writer.CellWriter(SCHEMA, "the schema declares")
    return map(writer.encode, _arrow_batches.grouped(batches, writer))


def rows_of(batches):
    table = pa.Table.from_batches(batches)
    cells = table[0].to_pylist()
    return [cell and _cells.decode(cell) for cell in cells], table[1].to_pylist()


@pytest.mark.parametrize("size", [1, 7, 64, 1000])
@pytest.mark.parametrize("limit", [100, 1 << 20])
def test_batches_are_as_if_each_were_decoded_alone(size, limit):
    rows = [
        None if i == 200 else random_array("int8", *[i % 4] * (1 + (i == 90))) for i in range(300)
    ]
    cells = _cells.encode_column(Ragged.from_rows(rows))
    whole = pa.record_batch([cells, pa.array(range(300))], ["c0", "c1"])
    sent = [whole.slice(0, 130), whole.slice(130, 0), whole.slice(130)]
    batches = list(_arrow_batches.read(iter(sent), _reader.CellReader(SCHEMA), size, limit))

    assert identical([row for batch in batches for row in batch["x"].rows], rows)
    assert [n for batch in batches for n in batch["n"].array.to_pylist()] == list(range(300))
    lengths = {len(batch["x"].rows) for batch in batches[:-1]}
    assert lengths <= ({size} if limit > 100 else set(range(1, min(size, 5) + 1)))
    for batch in batches:
        assert batch["x"].rows.shapes.shape[1] == 1 + (90 in batch["n"].array.to_pylist())


def test_a_batch_of_nulls_takes_no_rank_from_its_neighbours():
    cells = _cells.encode_column(Ragged.from_rows([random_array("int8", 2, 3), None]))
    sent = pa.record_batch([cells, pa.array([0, 1])], ["c0", "c1"])
    batches = _arrow_batches.read(iter([sent]), _reader.CellReader(SCHEMA), 1, 1 << 20)
    assert [batch["x"].rows.shapes.tolist() for batch in batches] == [[[2, 3]], [[-1]]]


def test_small_results_of_any_rank_make_one_batch(clock):
    results = [
        {"x": [None, None], "n": [None, None]},
        {"x": [random_array("int8", 3), None], "n": [1, 2]},
        {"x": Ragged.from_rows([None], "float64"), "n": [3]},
        {
            "x": [random_array("int8", 2, 2), random_array("int8"), random_array("int8", 0)],
            "n": [4, None, 6],
        },
    ]
    batches = list(encode_results(results))
    assert len(batches) == 1
    x, n = rows_of(batches)
    assert identical(x, [row for each in results for row in each["x"]])
    assert n == [None, None, 1, 2, 3, 4, None, 6]


def test_a_held_result_of_another_dtype_is_not_converted(clock):
    with refused('"x"', "int16[1]", "int8"):
        list(
            encode_results({"x": [random_array(dtype, 1)], "n": [1]} for dtype in ("int8", "int16"))
        )


def test_a_function_may_reuse_its_arrays(clock):
    def results():
        x, n = Ragged(np.zeros(3, "i1"), [0, 0, 3]), np.zeros(2, "i8")
        for i in range(3):
            x.values[:], x.offsets[1], x.shapes[:, 0], n[:] = i, i, (i, 3 - i), i
            yield {"x": x, "n": n}

    x, n = rows_of(list(encode_results(results())))
    assert [row.tolist() for row in x] == [[], [0, 0, 0], [1], [1, 1], [2, 2], [2]]
    assert n == [0, 0, 1, 1, 2, 2]


def test_large_results_and_slow_ones_are_not_held(clock):
    def results():
        for n, (length, seconds) in enumerate([(1, 0), (2 << 20, 0), (1, 1), (1, 1), (1, 0)]):
            clock.now += seconds
            yield {"x": [np.zeros(length, "i1")], "n": [n]}

    assert [batch[1].to_pylist() for batch in encode_results(results())] == [
        [0],
        [1],
        [2],
        [3],
        [4],
    ]


def test_a_result_is_not_held_while_the_function_drops_every_row(clock):
    def results():
        yield {"x": [random_array("int8", 1)], "n": [1]}
        for _ in range(100):
            clock.now += 1
            yield {}

    assert len(next(encode_results(results()))) == 1
    assert clock.now == 1


def test_values_that_no_longer_fit_their_offsets_are_refused():
    x = Ragged(np.zeros(3, "i1"), [0, 3])
    x.values = x.values[:2]
    with refused("end at 3", "2 values"):
        list(encode_results([{"x": x, "n": [1]}]))


def test_a_change_in_place_stays_in_its_batch(spark):
    x = random_array("int32", 500, 3) // 2
    df = st.from_numpy(spark, {"x": x, "id": np.arange(500)}).coalesce(1)

    def add_one(batch):
        batch["x"] += 1
        return batch | {"rows": [len(batch["x"])] * len(batch["x"])}

    mapped = st.map_batches(df, add_one, batch_size=7)
    assert identical(collect_column(mapped, "x"), list(x + 1))
    assert collect_column(mapped, "rows") == [7] * 497 + [3] * 3
