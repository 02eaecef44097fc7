"""Large row groups are decoded in pieces, and text counts at its decoded size."""

import decimal
import json

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from helpers import random_array, refused
from parquet_tables import STORED, row_values, write_parquet
from spark_tensor._load._opened import view_of
from spark_tensor._storage._parquet import _row_group_decoding

ROWS = 50


def with_nulls(value, kind=None):
    return pa.array([None if i % 7 == 3 or i < 9 else value(i) for i in range(ROWS)], kind)


def test_pieces_give_the_rows_that_one_read_does(open_table, tmp_path, monkeypatch):
    fixed = pa.FixedShapeTensorArray.from_numpy_ndarray(random_array("uint8", ROWS, 2, 3))
    columns = {
        "id": range(ROWS),
        "flag": with_nulls(lambda i: i % 2 == 0),
        "word": with_nulls(lambda i: "é" * (i % 4)),
        "kind": with_nulls(lambda i: "ab"[i % 2]).dictionary_encode(),
        "bytes": with_nulls(lambda i: bytes(i), pa.large_binary()),
        "price": with_nulls(decimal.Decimal),
        "nothing": pa.nulls(ROWS),
        "bag": with_nulls(lambda i: list(range(i))),
        "pair": pa.array([[i, -i] for i in range(ROWS)], pa.list_(pa.int16(), 2)),
        "nested": with_nulls(
            lambda i: {"a": None if i % 2 else i, "b": [{"c": "d"}, None][: i % 3]}
        ),
        "map": with_nulls(lambda i: [("k", i)], pa.map_(pa.string(), pa.int8())),
        "x": fixed,
    }
    write_parquet(tmp_path / "t/a.parquet", columns)
    paths = [tmp_path / "t", STORED / "parquet", STORED / "plain", STORED / "delta"]
    whole = [[row_values(row) for row in open_table(path)] for path in paths]
    assert [row[2] for row in whole[0]] == columns["word"].to_pylist()
    read, steps = _row_group_decoding.batches, []
    monkeypatch.setattr(
        _row_group_decoding, "batches", lambda *a, **k: steps.append(a[1]) or read(*a, **k)
    )
    for size in (2, 240):
        monkeypatch.setattr(_row_group_decoding, "PIECE_BYTES", size)
        for path, expected in zip(paths, whole, strict=True):
            data = open_table(path, cache_dir=tmp_path / str(size))
            assert [row_values(row) for row in data] == expected
    assert {1, 7} <= set(steps)


def test_pieces_of_two_dtypes_are_refused(open_table, tmp_path, monkeypatch):
    stored = pq.read_table(STORED / "parquet", columns=["int8", "uint8"])
    udt = {"type": "udt", "class": "io.sparktensor.udt.TensorUDT"}
    schema = json.dumps({"fields": [{"name": "x", "type": udt}]})
    cells = [stored["int8"][0].as_py(), None, stored["uint8"][0].as_py()]
    notes = {"org.apache.spark.sql.parquet.row.metadata": schema}
    write_parquet(tmp_path / "a.parquet", pa.table({"x": cells}, metadata=notes))
    monkeypatch.setattr(_row_group_decoding, "PIECE_BYTES", 2)
    with refused('"x"', "both int8 and uint8"):
        open_table(tmp_path / "a.parquet")[0]


def test_a_window_counts_text_at_its_decoded_size_whichever_columns_are_read(open_table, tmp_path):
    write_parquet(
        tmp_path / "t.parquet", {"id": range(4000), "text": ["x" * 1000] * 4000}, row_group_size=200
    )
    options = {"shuffle_seed": 1, "span_blocks": 1, "window_bytes": 400_000}
    loader = open_table(tmp_path / "t.parquet").loader(**options)
    state, first = loader.state_dict(), next(iter(loader))["id"].tolist()
    assert state["options"]["text_scale"] == "32" and len({each // 200 for each in first}) < 5
    alone = open_table(tmp_path / "t.parquet", columns=["id"]).loader(**options)
    assert next(iter(alone))["id"].tolist() == first
    # An earlier state knows the stored sizes alone, by which all of this is one window.
    options = {name: state["options"][name] for name in ("lanes", "seed", "window")}
    alone.load_state_dict(state | {"version": 3, "options": options})
    assert len({each // 200 for each in next(iter(alone))["id"].tolist()}) == 20


def test_text_counts_at_its_decoded_size_and_the_order_s_sizes_stay(open_table, tmp_path):
    # No footer tells these sizes: the least and the greatest value are short, or have no statistics.
    for name, text in {
        "long": ["x" * 5000] * 1000,
        "middle": ["a", "z", *["m" * 2000] * 998],
        "sparse": [*[""] * 999, "x" * 4000],
        "lists": [["x" * 5000] * 2] * 1000,
    }.items():
        write_parquet(tmp_path / f"{name}.parquet", {"text": text * 2}, row_group_size=1000)
        catalog = view_of(open_table(tmp_path / f"{name}.parquet")).store.index
        decoded = pa.array(text).nbytes
        assert np.all((decoded <= catalog.footprints) & (catalog.footprints < decoded + 20_000))
        stored = pq.read_metadata(tmp_path / f"{name}.parquet").row_group(0).column(0)
        assert catalog.sizes[0] == 1 + stored.total_uncompressed_size


def test_a_loader_does_not_sample_text_again(open_table, tmp_path, monkeypatch):
    write_parquet(tmp_path / "t.parquet", {"text": ["x" * 5000] * 1000}, row_group_size=200)
    data = open_table(tmp_path / "t.parquet")
    monkeypatch.delattr(_row_group_decoding, "batches")
    assert int(data.loader(shuffle_seed=1).state_dict()["options"]["text_scale"]) > 1


def test_lists_of_large_and_small_row_groups_are_gathered_together(
    open_table, tmp_path, monkeypatch
):
    bags = [list(range(i)) for i in range(ROWS)]
    write_parquet(tmp_path / "t.parquet", {"bag": bags}, row_group_size=ROWS - 1)
    monkeypatch.setattr(_row_group_decoding, "PIECE_BYTES", 1000)
    view = view_of(open_table(tmp_path / "t.parquet"))
    assert view.store.block(0).columns["bag"].form == view.store.block(1).columns["bag"].form
    assert view.pick(np.arange(ROWS)[::-1]).plain("bag").to_pylist() == bags[::-1]
