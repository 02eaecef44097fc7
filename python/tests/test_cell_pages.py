"""Pages of cells that are all alike are read without PyArrow, and give what PyArrow would."""

import json
import os

import numpy as np
import pyarrow as pa
import pytest
from helpers import random_array, refused
from parquet_tables import STORED, row_values, write_parquet
from spark_tensor._block import _checksums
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


SPARKS = "part-00000-0b5e2f6a-7c1d-4e0a-9b3f-2a6d8c4e1f07-c000.parquet"


def cached_bytes(folder):
    return sum(each.stat().st_size for each in folder.glob("*/*.block"))


def epoch(data, **options):
    return list(data.loader(use_torch=False, **{"shuffle_seed": 1, "batch_size": 32} | options))


@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_rows_are_gathered_from_uncompressed_files(open_table, tmp_path, monkeypatch, version):
    write_cells(tmp_path / "t" / SPARKS, X[:230], data_page_version=version)
    write_cells(tmp_path / "t/z.parquet", X[230:], first=230, compression="snappy")

    def epochs(cache):
        data = open_table(tmp_path / "t", cache_dir=tmp_path / cache)
        assert all(np.array_equal(data[i]["x"], X[i]) for i in (0, 99, 100, 229, 230))
        found = [
            epoch(data),
            epoch(data, window_bytes=20_000, dtypes={"x": "float32"}),
            epoch(data, element_budget=("x", 3000)),
            epoch(data.sequences(5)),
            epoch(data.split([0.5, 0.5])[0]),
            epoch(
                open_table(tmp_path / "t", cache_dir=tmp_path / cache, filter=[("id", "<", 150)])
            ),
            epoch(data, ragged=["x"], transform=lambda row: row | {"x": row["x"][1:]}),
        ]
        found[-1] = [batch | {"x": batch["x"].values} for batch in found[-1]]
        return [[row_values(batch) for batch in batches] for batches in found]

    batches = epoch(open_table(tmp_path / "t"))
    assert all(np.array_equal(batch["x"], X[batch["id"]]) for batch in batches)
    assert X[230:].nbytes < cached_bytes(tmp_path / ".cache") < X[200:].nbytes
    mapped = epochs("mapped")
    monkeypatch.setattr(_cell_pages.Chunk, "is_mappable", False)
    assert epochs("copied") == mapped


@pytest.mark.parametrize("stretch", [100, 10_000, 1 << 23])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_every_page_of_a_mapped_file_is_checked(
    open_table, tmp_path, monkeypatch, stretch, version
):
    monkeypatch.setattr(_cell_pages, "_STRETCH", stretch)

    def written(name, rows):
        options = {"data_page_version": version, "write_statistics": False}
        return write_cells(tmp_path / name / SPARKS, rows, **options)

    batches = epoch(open_table(written("clean", X[:100])))
    assert all(np.array_equal(batch["x"], X[batch["id"]]) for batch in batches)
    assert cached_bytes(tmp_path / ".cache") < X[:100].nbytes / 2
    for row in (1, 13, 14, 50, 99):
        before, after = X[:row], X[row + 1 : 100]
        with refused('"x"', "int16[67,3]"):
            epoch(open_table(written(f"turned{row}", [*before, X[row].T, *after])))
        assert open_table(written(f"null{row}", [*before, None, *after]))[row]["x"] is None
        file = written(f"damaged{row}", X[:100])
        contents = bytearray(file.read_bytes())
        contents[contents.index(X[row].tobytes()) + 401] ^= 1
        file.write_bytes(contents)
        with refused(f"Row group 0 of {SPARKS}", "checksum"):
            epoch(open_table(file))


def test_a_file_on_another_disk_than_the_cache_is_copied(open_table, tmp_path):
    data = open_table(write_cells(tmp_path / SPARKS, X))
    view_of(data).store.cache.device += 1
    assert all(np.array_equal(batch["x"], X[batch["id"]]) for batch in epoch(data))
    assert cached_bytes(tmp_path / ".cache") > X.nbytes


def test_each_reader_checks_a_mapped_file(open_table, tmp_path, monkeypatch):
    file = write_cells(tmp_path / SPARKS, X, write_statistics=False, write_page_checksum=False)
    first, second, third = (open_table(file) for _ in range(3))
    epoch(first)
    with monkeypatch.context() as patch:
        patch.delattr(_cell_pages, "mapped")
        assert np.array_equal(second[150]["x"], X[150])
    seen, contents = file.stat(), file.read_bytes()
    with file.open("r+b") as out:
        out.seek(contents.index(X[150].tobytes()))
        out.write(X[0].tobytes())
    os.utime(file, ns=(seen.st_atime_ns, seen.st_mtime_ns))
    for data in (second, third):
        with refused(f"Row group 1 of {SPARKS}", "checksum differs"):
            data[150]
    file.write_bytes(contents[:100])
    with refused(SPARKS, "has changed"):
        second[150]


@pytest.mark.parametrize("combine", [_checksums.crc32_combine, _checksums._combine_by_zeros])
@pytest.mark.parametrize("version", ["1.0", "2.0"])
def test_a_region_s_checksum_follows_from_its_pages(
    open_table, tmp_path, monkeypatch, combine, version
):
    monkeypatch.setattr(_cell_pages, "crc32_combine", combine)
    file = write_cells(tmp_path / SPARKS, X, data_page_version=version)
    epoch(open_table(file))
    # Another reader finds the places in the cache, and compares the checksum of the whole region.
    monkeypatch.delattr(_cell_pages, "mapped")
    assert all(np.array_equal(batch["x"], X[batch["id"]]) for batch in epoch(open_table(file)))
    assert cached_bytes(tmp_path / ".cache") < X.nbytes / 2


def test_mapped_rows_outlast_their_file(open_table, tmp_path):
    data = open_table(write_cells(tmp_path / SPARKS, X))
    with data.loader(shuffle_seed=1, use_torch=False) as loader:
        list(loader)
        (tmp_path / SPARKS).unlink()
        assert all(np.array_equal(batch["x"], X[batch["id"]]) for batch in loader)


def test_a_file_that_may_be_rewritten_in_place_is_copied(open_table, tmp_path):
    data = open_table(write_cells(tmp_path / "t.parquet", X))
    assert all(np.array_equal(batch["x"], X[batch["id"]]) for batch in epoch(data))
    with data.loader(shuffle_seed=1, batch_size=4, use_torch=False) as loader:
        batches = iter(loader)
        next(batches)
        write_cells(tmp_path / "t.parquet", X[::-1].copy())
        assert all(np.array_equal(batch["x"], X[batch["id"]]) for batch in batches)
    assert cached_bytes(tmp_path / ".cache") > X.nbytes
