"""Many rows are picked by their window's runs, and are those that the general look-up gives."""

import copy
import json

import numpy as np
import pyarrow as pa
import pytest
from helpers import random_array
from parquet_tables import row_values, write_parquet
from spark_tensor._block import _runs
from spark_tensor._block._blocks import Block
from spark_tensor._load import _windows
from spark_tensor._order import _window_layout
from spark_tensor._storage import _store
from spark_tensor._storage._parquet import _cell_pages
from spark_tensor._tensor import _cells

ROWS = 3000
X, Y = random_array("int16", ROWS, 3, 23), random_array("uint8", ROWS, 301)


@pytest.fixture(autouse=True)
def small_data_too(monkeypatch):
    monkeypatch.setattr(_cell_pages, "LEAST_BYTES", 0)
    monkeypatch.setattr(_windows, "_MANY_ROWS", 1)
    monkeypatch.setattr(_window_layout, "_STRIPES", 16)


def write_table(folder, last_codec="none"):
    """The two tensors' pages end at different rows, and one block has a single row."""
    udt = {"type": "udt", "class": "io.sparktensor.udt.TensorUDT"}
    in_spark = json.dumps({"fields": [{"name": name, "type": udt} for name in "xy"]})
    cells = {name: list(map(_cells.encode, rows)) for name, rows in {"x": X, "y": Y}.items()}
    ids = np.arange(ROWS)
    table = pa.table({"id": ids, "odd": ids % 2 == 1, "text": ids.astype(str), **cells})
    table = table.replace_schema_metadata({"org.apache.spark.sql.parquet.row.metadata": in_spark})
    options = {"use_dictionary": False, "data_page_size": 9000, "write_batch_size": 7}
    for part, (rows, codec) in enumerate([(table[:1801], "none"), (table[1801:], last_codec)]):
        name = f"{folder.name}{part}-0b5e2f6a-7c1d-4e0a-9b3f-2a6d8c4e1f07.parquet"
        write_parquet(folder / name, rows, compression=codec, row_group_size=450, **options)
    return folder


def epoch(data, **options):
    options = {"use_torch": False, "shuffle_seed": 3, "batch_size": 500} | options
    with data.loader(**options) as loader:
        return list(loader)


@pytest.mark.parametrize("last_codec", ["none", "snappy"])
@pytest.mark.parametrize(
    "options", [{}, {"window_bytes": 800_000}, {"window_bytes": 800_000, "span_blocks": 1}], ids=str
)
@pytest.mark.parametrize(
    "view", [lambda data: data, lambda data: data.split([0.9, 0.1])[0], lambda d: d.sequences(2)]
)
def test_the_batches_are_the_same(open_table, tmp_path, monkeypatch, last_codec, options, view):
    data = view(open_table(write_table(tmp_path / "t", last_codec)))
    picks, pick = [], _runs.Runs.pick
    monkeypatch.setattr(_runs.Runs, "pick", lambda *given: picks.append(1) or pick(*given))
    batches = epoch(data, **options)
    assert picks
    for batch in batches:
        ids = batch["id"]
        assert np.array_equal(batch["x"], X[ids]) and np.array_equal(batch["y"], Y[ids])
        assert np.array_equal(batch["odd"], ids % 2 == 1)
        assert np.array_equal(batch["text"], ids.astype(str))
    monkeypatch.setattr(_windows, "_MANY_ROWS", 1 << 30)
    assert list(map(row_values, epoch(data, **options))) == list(map(row_values, batches))


def test_rows_go_into_a_given_buffer(open_table, tmp_path, monkeypatch):
    dense = _runs._RunSelection.dense

    def staged(picked, name, out=None):
        out = np.zeros(picked.dense_bytes(name), np.uint8)
        rows = dense(picked, name, out)
        assert np.shares_memory(rows, out)
        return rows

    monkeypatch.setattr(_runs._RunSelection, "dense", staged)
    for batch in epoch(open_table(write_table(tmp_path / "t"))):
        assert np.array_equal(batch["x"], X[batch["id"]])


def test_blocks_in_low_memory_give_the_same_rows(open_table, tmp_path, monkeypatch):
    pick = _runs.Runs.pick

    def far_into_a_window(runs, blocks, numbers):
        moved = copy.copy(runs)
        moved.starts = runs.starts + (1 << 50)
        return pick(moved, blocks, numbers + (1 << 50))

    monkeypatch.setattr(_runs.Runs, "pick", far_into_a_window)
    for batch in epoch(open_table(write_table(tmp_path / "t"))):
        assert np.array_equal(batch["x"], X[batch["id"]])


@pytest.mark.parametrize(
    ("options", "drops"),
    [
        ({"window_bytes": 500_000}, False),
        ({"window_bytes": 200_000}, True),
        ({"window_bytes": 500_000, "span_blocks": 1}, True),
    ],
    ids=str,
)
def test_only_a_few_striped_windows_stay_resident(
    open_table, tmp_path, monkeypatch, options, drops
):
    dropped = []
    monkeypatch.setattr(_store, "_RESIDENT_BYTES", 0)
    monkeypatch.setattr(Block, "drop_pages", lambda block: dropped.append(block.source))
    data = open_table(write_table(tmp_path / tmp_path.name))
    with data.loader(use_torch=False, shuffle_seed=3, batch_size=100, **options) as loader:
        batches = iter(loader)
        for _ in range(ROWS // 100):
            next(batches)
        # The loader of an earlier test may still be closing.
        assert any(tmp_path.name in source for source in dropped) == drops
