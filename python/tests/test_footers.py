"""Footers that are parsed together must give what each gives alone."""

import random
import threading
import time

import pyarrow as pa
import pyarrow.parquet as pq
from helpers import refused
from parquet_tables import edit_footer, write_parquet
from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._parquet import _footer_schema, _footers


def summary(part):
    schema = part.schema
    return part.groups, part.checksum, part.footer.num_rows, schema.fields, schema.in_spark


def test_footers_give_the_same_together_as_alone(tmp_path, monkeypatch):
    draw = random.Random(1)
    for n in range(120):
        rows, kind = draw.choice([0, 1, 40]), draw.choice([pa.int8(), pa.duration("s"), pa.int64()])
        # Statistics can hold the bytes by which a footer's notes are found.
        text = draw.choice([b"", b"\x19\x1c\x18\x0cARROW:schema", b"\x19\x2c\x18\x01a"])
        columns = {
            "n": pa.array([draw.choice([None, 1]) for _ in range(rows)], kind),
            "text": pa.array([text] * rows, pa.binary()),
            "bag": pa.array([[1] * draw.randrange(4) for _ in range(rows)], pa.list_(pa.int16())),
        }
        notes = draw.choice([{}, {"a": "b" * n}, {"pandas": f'{{"rows": {n}}}'}])
        options = {"row_group_size": draw.choice([2, 50]), "store_schema": draw.random() < 0.7}
        write_parquet(tmp_path / f"{n}.parquet", pa.table(columns, metadata=notes), **options)
    folder = Folder(str(tmp_path))
    alone = [summary(_footers.read(folder, [file], True)[0]) for file in folder.files()]
    monkeypatch.setattr(_footers, "_BATCH_BYTES", 5000)
    assert list(map(summary, _footers.read(folder, folder.files(), True))) == alone
    for file, (groups, *_) in zip(folder.files(), alone, strict=True):
        footer = pq.read_metadata(tmp_path / file.name)
        for number, rows, (_, text, bag) in groups:
            group = footer.row_group(number)
            assert (rows, text) == (group.num_rows, group.column(1).total_uncompressed_size)
            assert bag == 2 * group.column(2).num_values


def test_files_that_are_alike_are_not_parsed_one_by_one(tmp_path, monkeypatch):
    for n in range(50):
        notes = {"pandas": f'{{"rows": {10 + n}}}', "other": "note"}
        write_parquet(tmp_path / f"{n}.parquet", pa.table({"x": range(10 + n)}, metadata=notes))
    calls, parse = [], _footer_schema.metadata
    monkeypatch.setattr(_footer_schema, "metadata", lambda raw: calls.append(raw) or parse(raw))
    folder = Folder(str(tmp_path))
    parts = _footers.read(folder, folder.files(), True)
    assert len(calls) == 3 and len({part.schema for part in parts}) == 1


def test_a_damaged_footer_among_others_is_named(open_table, tmp_path):
    for old, new in [
        (b"\x19\x1c\x19\x1c", b"\x19\x1c\x19\x2c"),
        (b"\x19\x2c", b"\x19\xfc\xff\x7f"),
    ]:
        for n in range(4):
            write_parquet(tmp_path / f"t/{n}.parquet", {"x": [n]})
        edit_footer(tmp_path / "t/2.parquet", old, new)
        with refused("2.parquet", "cannot be read"):
            open_table(tmp_path / "t")


def test_requests_that_wait_are_made_by_threads(tmp_path):
    def request(number):
        time.sleep(0.005)
        return number, threading.get_ident()

    numbers, threads = zip(*Folder(str(tmp_path)).map(request, range(40)), strict=True)
    assert numbers == tuple(range(40)) and len(set(threads)) > 1
