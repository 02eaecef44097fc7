"""Pages of cells that are all alike are read without PyArrow, and give what PyArrow would."""

import json

import numpy as np
import pyarrow as pa
import pytest
from helpers import random_array, refused
from parquet_tables import STORED, row_values, write_parquet
from spark_tensor._load._opened import view_of
from spark_tensor._storage._parquet import _cell_pages
from spark_tensor._tensor import _cells

ROWS = 300
X = random_array("int16", ROWS, 3, 67)


@pytest.fixture(autouse=True)
def small_columns_too(monkeypatch):
    monkeypatch.setattr(_cell_pages, "LEAST_BYTES", 0)


@pytest.fixture
def is_read(monkeypatch):
    """Tells for each try whether the pages were read without PyArrow."""
    found, stacked = [], _cell_pages.stacked

    def noting(*arguments):
        rows = stacked(*arguments)
        found.append(rows is not None)
        return rows

    monkeypatch.setattr(_cell_pages, "stacked", noting)
    return found


def write_cells(path, rows, nullable=True, first=0, **options):
    udt = {"type": "udt", "class": "io.sparktensor.udt.TensorUDT"}
    in_spark = json.dumps({"fields": [{"name": "x", "type": udt}]})
    schema = pa.schema(
        [("id", pa.int64()), pa.field("x", pa.binary(), nullable)],
        {"org.apache.spark.sql.parquet.row.metadata": in_spark},
    )
    cells = [None if row is None else _cells.encode(row) for row in rows]
    usual = {"use_dictionary": ["id"], "compression": "none", "write_page_checksum": True}
    usual |= {"data_page_size": 4000, "write_batch_size": 7, "row_group_size": 100}
    table = pa.table([np.arange(len(cells)) + first, cells], schema=schema)
    write_parquet(path, table, **usual | options)
    return path


def checksums(data):
    index = view_of(data).store.index
    return [index.fetch(number)[1] for number in range(len(index.rows))]


@pytest.mark.parametrize("version", ["1.0", "2.0"])
@pytest.mark.parametrize("compression", ["none", "snappy", "zstd"])
def test_the_blocks_are_those_of_pyarrow(
    open_table, tmp_path, monkeypatch, is_read, version, compression
):
    options = {"data_page_version": version, "compression": compression}
    paths = [
        write_cells(tmp_path / "a.parquet", X, **options),
        write_cells(tmp_path / "b.parquet", X % 2, False, write_statistics=False, **options),
        write_cells(tmp_path / "c.parquet", X[:, 0, 0], write_page_checksum=False, **options),
    ]
    own = [checksums(open_table(path)) for path in paths]
    assert is_read == [True] * 9
    monkeypatch.setattr(_cell_pages, "LEAST_BYTES", 1 << 30)
    assert [checksums(open_table(path)) for path in paths] == own


def test_spark_s_pages_give_pyarrow_s_rows(open_table, tmp_path, monkeypatch, is_read):
    own = [row_values(row) for row in open_table(STORED / "parquet")]
    assert True in is_read
    monkeypatch.setattr(_cell_pages, "LEAST_BYTES", 1 << 30)
    assert [row_values(row) for row in open_table(STORED / "parquet", cache_dir=tmp_path)] == own


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_cells_that_differ_are_left_to_pyarrow(open_table, tmp_path, compression):
    def with_row(name, row):
        rows = [*X[:150], row, *X[151:]]
        return open_table(write_cells(tmp_path / name, rows, compression=compression))

    data = with_row("null.parquet", None)
    assert data[150]["x"] is None and np.array_equal(data[151]["x"], X[151])
    for name, row in {"turned.parquet": X[150].T, "short.parquet": X[150, 1:]}.items():
        with refused('"x"', "int16[3,67]"):
            list(with_row(name, row).loader(use_torch=False))
    with refused('"x"', "both int16 and uint16"):
        with_row("dtype.parquet", X[150].view(np.uint16))[150]
    for name, options in {
        "dictionary.parquet": {"use_dictionary": True},
        "delta.parquet": {"column_encoding": {"x": "DELTA_LENGTH_BYTE_ARRAY"}},
        "gzip.parquet": {"compression": "gzip"},
    }.items():
        data = open_table(write_cells(tmp_path / name, X, **options))
        assert np.array_equal(next(iter(data.loader(batch_size=ROWS, use_torch=False)))["x"], X)


@pytest.mark.parametrize("compression", ["none", "snappy"])
def test_a_damaged_page_is_refused(open_table, tmp_path, compression):
    file = write_cells(tmp_path / "t.parquet", X, compression=compression, write_statistics=False)
    contents = bytearray(file.read_bytes())
    contents[contents.index(X[150].tobytes()[100:108])] ^= 1
    file.write_bytes(contents)
    with refused("Row group 1 of t.parquet", "checksum"):
        list(open_table(file).loader(use_torch=False))
