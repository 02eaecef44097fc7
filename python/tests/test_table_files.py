"""Which files a path stands for, and which columns those files and their folders give."""

import datetime
import json
import os
import pickle

import numpy as np
import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import random_array, refused, spark_settings
from parquet_tables import row_values, write_delta_log, write_parquet
from snapshots import batch_ids, sorted_ids, write


def values(data, column="x"):
    return [row[column] for row in data]


def test_splits_in_one_folder_are_refused_and_chosen_by_a_glob_or_a_list(open_table, tmp_path):
    names = ["test-00000-of-00001", "train-00000-of-00002", "train-00001-of-00002"]
    test, *train = (tmp_path / f"t/{name}.parquet" for name in names)
    for x, file in enumerate([test, *train]):
        write_parquet(file, {"x": [x]})
    with refused("['test', 'train']", "glob", f"{tmp_path}/t/*train*"):
        open_table(tmp_path / "t")
    for path in (tmp_path / "t/*train*", f"{tmp_path}/?/train-0000[01]-*", train, train[::-1]):
        assert (
            values(open_table(path))
            == values(pickle.loads(pickle.dumps(open_table(path))))
            == [1, 2]
        )
    assert values(open_table(tmp_path / "t/{test,valid}-*")) == [0]
    test.unlink()
    state = open_table(tmp_path / "t").loader().state_dict()
    assert state == open_table(train).loader().state_dict()
    assert state == open_table(tmp_path / "t/*.parquet").loader().state_dict()
    write_parquet(tmp_path / "t/train-00000-of-00001.parquet", {"x": [1, 2]})
    with refused('"train" in 1 and in 2 shards'):
        open_table(tmp_path / "t")
    for name in ("u/my_train.parquet", "u/my_val.parquet", "v/k=0/train.pq", "v/k=1/test.pq"):
        write_parquet(tmp_path / name, {"x": [1]})
    with refused("['train', 'val']"):
        open_table(tmp_path / "u")
    assert values(open_table(tmp_path / "v"), "k") == [0, 1]


def test_a_glob_goes_through_folders_and_a_name_that_exists_is_literal(open_table, tmp_path):
    names = ["r1/a", "r[1]/a", "r[1]/b", "t/2023/day=1/a", "t/2024/day=2/a", "t/_temporary/day=3/a"]
    for x, name in enumerate(names):
        write_parquet(tmp_path / f"{name}.parquet", {"x": [x]})
    for path, expected in {
        "r[1]": [1, 2],
        "r[1]/a.parquet": [1],
        "r[1]/b*": [2],
        "r[0-9]": [0],
        "t/*": [3, 4],
        "t/**/*.parquet": [3, 4],
        "t/*/day=2": [4],
    }.items():
        assert values(open_table(tmp_path / path)) == expected, path
    assert values(open_table(tmp_path / "t/*/day=2"), "day") == [2]
    file = tmp_path / "r1/a.parquet"
    for path, words in [
        (tmp_path / "t/*.csv", "matches no Parquet file"),
        ([], "empty"),
        ([file, file], "twice"),
        ([file, tmp_path / "t"], "is no file"),
    ]:
        with refused(words):
            open_table(path)


def test_a_glob_does_not_reach_into_a_table_with_a_log(open_table, tmp_path):
    write_parquet(tmp_path / "all/t/a.parquet", {"x": [1]})
    write_parquet(tmp_path / "all/t/Xy/a.parquet", {"x": [1]})
    write_delta_log(tmp_path / "all/t", [{"name": "x", "type": "long"}])
    for path in ("all/t/*.parquet", "all/*", "all/**/a.parquet", "all/t/Xy", "all/t/Xy/*"):
        with refused("part of the table"):
            open_table(tmp_path / path)


@pytest.mark.parametrize("suffix", [".9fA3b2C1", "_.gstmp", "._COPYING_", ".1", ".bak", "~"])
def test_a_copy_beside_its_file_is_refused(open_table, tmp_path, suffix):
    for name in ("a.parquet", "a.parquet" + suffix):
        write_parquet(tmp_path / "t" / name, {"x": [1]})
    (tmp_path / "t/a.parquet.md5").write_text("0123")
    with refused("a.parquet" + suffix, "copy"):
        open_table(tmp_path / "t")
    assert values(open_table(tmp_path / "t/*.parquet")) == [1]


def test_a_download_that_has_no_first_bytes_yet_is_refused(open_table, tmp_path):
    write_parquet(tmp_path / "t/a.parquet", {"x": [1]})
    (tmp_path / "t/b.parquet.9fA3b2C1").write_bytes(bytes(99))
    with refused("b.parquet.9fA3b2C1", "unfinished"):
        open_table(tmp_path / "t")


@pytest.mark.parametrize("late", [0, 1])
def test_a_column_that_some_files_lack_is_null_in_them(open_table, tmp_path, late):
    x = random_array("uint8", 1, 2, 3)
    more = {"w": [0.5], "word": ["a"], "image": pa.FixedShapeTensorArray.from_numpy_ndarray(x)}
    write_parquet(tmp_path / f"t/{late}.parquet", {"x": [late]} | more)
    write_parquet(tmp_path / f"t/{1 - late}.parquet", {"x": [1 - late]})
    data = open_table(tmp_path / "t")
    assert data.columns == ["x", "w", "word", "image"]
    assert data[1 - late] == {"x": 1 - late, "w": None, "word": None, "image": None}
    assert row_values(data[late]) == [late, 0.5, "a", x[0].tolist()]
    batch = data.take([late, 1 - late], fill={"w": -1, "word": "?", "image": 0})
    assert batch["w"].values.tolist() == [0.5, -1]
    assert batch["image"].values.tolist() == [x[0].tolist(), [[0] * 3] * 2]
    write_parquet(tmp_path / "t/2.parquet", {"x": [2], "W": [1.5]})
    assert open_table(tmp_path / "t")[2] == {"x": 2, "w": 1.5, "word": None, "image": None}


def test_flat_tensors_of_other_shapes_are_not_reshaped(open_table, tmp_path):
    for name, shape in [("a", "[2, 3]"), ("b", "[3, 2]")]:
        ray = {"ARROW:extension:name": "ray.data.arrow_tensor", "ARROW:extension:metadata": shape}
        schema = pa.schema([pa.field("x", pa.list_(pa.int8()), metadata=ray)])
        write_parquet(tmp_path / f"t/{name}.parquet", pa.table({"x": [range(6)]}, schema))
    with refused("b.parquet", "int8[3,2]", "int8[2,3]"):
        open_table(tmp_path / "t")


def test_partition_folders_that_differ_never_merge(open_table, tmp_path):
    for n, (texts, expected) in enumerate(
        [
            (["007", "07", "7"], ["007", "07", "7"]),
            (["1.10", "1.1"], ["1.1", "1.10"]),
            (["01", "02"], [1, 2]),
            (["10%3A00"], ["10:00"]),
        ]
    ):
        for text in texts:
            write_parquet(tmp_path / f"{n}/k={text}/a.parquet", {"x": [1]})
        assert values(open_table(tmp_path / str(n)), "k") == expected
    write_parquet(tmp_path / "3/k=10:00/a.parquet", {"x": [2]})
    with refused("k=10%3A00 and k=10:00"):
        open_table(tmp_path / "3")
    for prefix in ("", "file:", "file://"):
        assert values(open_table(f"{prefix}{tmp_path}/3/k=10%3A00")) == [1]
    write_parquet(tmp_path / "run#1?/a.parquet", {"x": [3]})
    assert values(open_table(f"file://{tmp_path}/run#1?")) == [3]


def test_a_partition_s_value_comes_before_the_file_s(open_table, tmp_path):
    time = datetime.datetime(2024, 1, 1, 10)
    stale = {"k": [9], "word": ["9"], "flag": [False], "t": [time.min], "n": [9], "x": [0]}
    write_parquet(
        tmp_path / "t/k=1/word=01/flag=true/t=2024-01-01 10%3A00%3A00/n=no/a.parquet", stale
    )
    (row,) = open_table(tmp_path / "t")
    assert row == {"k": 1, "word": "01", "flag": True, "t": time, "n": "no", "x": 0}
    assert row["k"].dtype == np.int64


def test_a_delta_struct_s_fields_are_found_in_any_case(open_table, tmp_path):
    def struct(**types):
        return {"type": "struct", "fields": [{"name": n, "type": t} for n, t in types.items()]}

    write_parquet(tmp_path / "t/a.parquet", {"s": [{"a": 1, "l": [{"b": "c"}, None]}, None]})
    inner = {"type": "array", "elementType": struct(B="string")}
    write_delta_log(tmp_path / "t", [{"name": "s", "type": struct(A="long", L=inner, late="long")}])
    expected = {"A": 1, "L": [{"B": "c"}, None], "late": None}
    assert values(open_table(tmp_path / "t"), "s") == [expected, None]


def test_old_dates_in_spark_s_legacy_calendar_are_refused(spark, open_table, tmp_path):
    df = spark.range(1).selectExpr(
        "DATE '1200-01-01' AS old",
        "array(named_struct('t', TIMESTAMP '1500-01-01 00:00:00Z')) AS nested",
        "DATE '1582-10-15' AS modern",
        "TIMESTAMP '1900-01-01 00:00:00Z' AS time",
        "TIMESTAMP_NTZ '1200-01-01 00:00:00' AS local",
    )
    settings = [f"spark.sql.parquet.{kind}RebaseModeInWrite" for kind in ("datetime", "int96")]
    for mode in ("LEGACY", "CORRECTED"):
        with spark_settings(spark, dict.fromkeys(settings, mode)):
            df.write.parquet(str(tmp_path / mode))
    for column in ("old", "nested"):
        with refused(f'"{column}"', "legacy calendar"):
            open_table(tmp_path / "LEGACY", columns=column)[0]
    assert open_table(tmp_path / "LEGACY", columns=["modern", "time", "local"])[0] == {
        "modern": datetime.date(1582, 10, 15),
        "time": datetime.datetime(1900, 1, 1, tzinfo=datetime.UTC),
        "local": datetime.datetime(1200, 1, 1),
    }
    assert open_table(tmp_path / "CORRECTED")[0]["old"] == datetime.date(1200, 1, 1)


@pytest.mark.parametrize("rows", [240, 260])
def test_a_block_with_other_rows_than_its_manifest_says_is_named(tmp_path, rows):
    file = write(tmp_path, [10, 250]) / "snapshot.json"
    manifest = json.loads(file.read_text())
    manifest["blocks"][1]["rows"] = rows
    file.write_text(json.dumps(manifest))
    with refused("_blocks/001.arrow", "250 rows", str(rows)):
        sorted_ids(batch_ids(st.open(tmp_path).loader(use_torch=False)))


def test_a_file_that_is_rewritten_with_its_old_size_and_time_gives_its_new_rows(
    open_table, tmp_path
):
    file, x = tmp_path / "t/a.parquet", np.arange(30_000)
    # The first change shows in the footer, and the second only in the middle of the file.
    for row, value in [(0, 0), (0, -1), (15_000, 7)]:
        x[row] = value
        write_parquet(file, {"x": x}, compression="none", use_dictionary=False)
        os.utime(file, (1e9, 1e9))
        assert open_table(file.parent)[row]["x"] == value


def test_a_second_copy_and_missing_shards_are_refused(open_table, tmp_path):
    write_parquet(tmp_path / "t/a.parquet", {"x": [1]})
    for name in ("a (1)", "a copy", "a - Copy (2)"):
        write_parquet(tmp_path / f"t/{name}.parquet", {"x": [1]})
        with refused(name, "copy of a.parquet"):
            open_table(tmp_path / "t")
        (tmp_path / f"t/{name}.parquet").unlink()
    write_parquet(tmp_path / "some/train-00002-of-00003.parquet", {"x": [1]})
    with refused("1 of the 3 shards"):
        open_table(tmp_path / "some")
    assert len(open_table(tmp_path / "some/*-of-*")) == 1
