"""Parquet folders, Delta tables and Hugging Face's folders, opened in place."""

import datetime
import io
import json
import shutil

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import DTYPES, as_lists, identical, random_array, refused
from parquet_tables import STORED, write_delta_log, write_parquet
from snapshots import WIDTH, batch_ids, ids_by_step, sorted_ids, write
from spark_tensor._load._opened import view_of


@pytest.mark.parametrize("name", ["parquet", "delta", "plain"])
def test_the_first_release_s_tables_open(open_table, name):
    data = open_table(STORED / name)
    assert as_lists(row["r"] for row in data) == [[1, 2], None, [], [[2**53 + 1]]]
    assert [row["word"] for row in data] == ["b", "é", None, "b"]
    (batch,) = open_table(STORED / name, columns=DTYPES).loader(use_torch=False)
    for dtype in DTYPES:
        assert batch[dtype].dtype.name == dtype
        assert batch[dtype].astype(int).tolist() == [[0, 1], [1, 0], [1, 1], [0, 0]]


def test_arrays_and_arrow_s_tensors_open(open_table, tmp_path):
    x, bags = random_array("uint8", 6, 2, 3), [[1], [], [2, 3], [4], None, [5]]
    turned = pa.fixed_shape_tensor(pa.uint8(), [2, 3], permutation=[1, 0])
    fixed = pa.FixedShapeTensorArray.from_numpy_ndarray(x)
    columns = {
        "x": fixed,
        "turned": pa.ExtensionArray.from_storage(turned, fixed.storage),
        "list": pa.array(x.reshape(6, 6).tolist(), pa.list_(pa.float32(), 6)),
        "bag": pa.array(bags, pa.large_list(pa.int16())),
        "word": pa.array(list("abcabc")).dictionary_encode(),
        "flag": [True, False] * 3,
        "ray": fixed.storage.cast(pa.list_(pa.uint8())),
    }
    schema = pa.table(columns).schema
    ray = {"ARROW:extension:name": "ray.data.arrow_tensor", "ARROW:extension:metadata": "[2, 3]"}
    schema = schema.set(6, schema.field("ray").with_metadata(ray))
    write_parquet(tmp_path / "t/a.parquet", pa.table(columns, schema), row_group_size=4)
    for path in (tmp_path / "t", tmp_path / "t/a.parquet"):
        data, rows = open_table(path), [5, 0, 2]
        batch = data.take(rows, ragged=["bag"])
        assert identical(
            [batch["x"], batch["turned"], batch["ray"]], [x[rows], x[rows].swapaxes(1, 2), x[rows]]
        )
        assert identical(batch["list"], x[rows].reshape(3, 6).astype(np.float32))
        assert as_lists(batch["bag"]) == [[5], [1], [2, 3]] and batch["bag"].dtype == np.int16
        assert as_lists([batch["word"], batch["flag"]]) == [list("cac"), [False, True, True]]
    assert repr(data.specs["turned"]) == "fixed uint8[3,2]"
    (batch,) = data.loader(shuffle_seed=1, pad={"bag": -1})
    assert batch["bag"].values.shape == (6, 2)


def test_what_spark_writes_opens_with_its_partitions(spark, open_table, tmp_path):
    df = spark.range(0, 60, 1, 2).selectExpr(
        "id",
        "tensor(array_repeat(id, 64), array(64), 'uint8') AS x",
        "tensor_as_ragged(sequence(0, id % 3)) AS bag",
        "TIMESTAMP '1500-01-01 00:00:00Z' + make_interval(500) AS time",
        "id % 2 AS n",
        "IF(id < 30, 'a=b c', NULL) AS `odd name`",
        "DATE '2024-01-31' AS day",
    )
    st.writer(df).partitionBy("n", "odd name", "day").parquet(str(tmp_path / "cells"))
    data = open_table(tmp_path / "cells")
    assert sorted_ids(ids_by_step(data, 3, batch_size=7, shuffle_seed=1)) == list(range(60))
    (row,) = (row for row in data if row["id"] == 5)
    assert (row["n"], row["n"].dtype, row["odd name"]) == (1, np.int32, "a=b c")
    assert (row["day"], row["bag"].tolist()) == (datetime.date(2024, 1, 31), [0, 1, 2])
    assert row["time"] == datetime.datetime(2000, 1, 1, tzinfo=datetime.UTC)
    assert {row["odd name"] for row in open_table(tmp_path / "cells", columns="odd name")} == {
        "a=b c",
        None,
    }
    df.select("id", "x", "bag").write.format("tensor").save(str(tmp_path / "canonical"))
    data = open_table(tmp_path / "canonical")
    assert sorted_ids(batch_ids(data.loader())) == list(range(60))
    assert data[5]["bag"].tolist() == [
        0,
        1,
        2,
    ]
    assert repr(data.specs) == "{'x': fixed uint8[64], 'bag': ragged int64[?]}"


def test_a_folder_that_is_not_one_table_is_refused(open_table, tmp_path):
    for files, words in [
        (
            {"a.parquet": {"x": [1]}, "b.parquet": {"x": ["1"]}},
            ["b.parquet", '"x"', "string", "int64"],
        ),
        ({"a.parquet": {"x": [1]}, "b.parquet": {"y": [1]}}, ["b.parquet", "not one table"]),
        ({"test/a.parquet": {"x": [1]}, "train/a.parquet": {"x": [1]}}, ["different splits"]),
        ({"data/a.parquet": {"x": [1]}, "metadata/v1.metadata.json": {"x": [1]}}, ["Iceberg"]),
        ({"_hidden.parquet": {"x": [1]}}, ["only files such as _hidden.parquet"]),
        ({}, ["missing or empty"]),
    ]:
        folder = tmp_path / words[-1].replace('"', "")
        for name, table in files.items():
            write_parquet(folder / name, table)
        with refused(*words):
            open_table(folder)
    write_parquet(tmp_path / "t/a.parquet", {"x": [1]})
    write_parquet(tmp_path / "t/_temporary/0/a.parquet", {"x": [1]})
    assert len(open_table(tmp_path / "t")) == 1
    for options, words in [({"version": 1}, "no Delta"), ({"columns": ["y"]}, 'no column "y"')]:
        with refused(words):
            open_table(tmp_path / "t", **options)


def test_files_of_several_writers_are_one_table(open_table, tmp_path):
    for name, words in {
        "0.parquet": pa.array([], pa.int8()),
        "1.parquet": pa.array([None]),
        "2.parquet.gzip": pa.array(["a"]),
        "3_from_trino": pa.array(["b"], pa.large_string()),
    }.items():
        write_parquet(
            tmp_path / "t/zip=01" / name, {"word": words, "zip": pa.repeat("01", len(words))}
        )
    (tmp_path / "t/README").write_text("About")
    assert list(open_table(tmp_path / "t")) == [{"word": w, "zip": "01"} for w in (None, "a", "b")]
    assert len(open_table(tmp_path / "t/zip=01/2.parquet.gzip")) == 1


def test_files_that_a_log_may_have_removed_are_never_read(open_table, tmp_path):
    for name, marker, text, part in [
        ("delta", "_delta_log/0.json", "", "/day=1"),
        ("replaced", "day=1/_committed_2", '{"added": [], "removed": ["a-tid-1-.parquet"]}', ""),
        ("failed", "day=1/_started_1", "", ""),
    ]:
        write_parquet(tmp_path / name / "day=1/a-tid-1-.parquet", {"x": [1]})
        (tmp_path / name / marker).parent.mkdir(exist_ok=True)
        (tmp_path / name / marker).write_text(text)
        with refused("part of the table" if part else "a-tid-1-.parquet", "snapshot"):
            open_table(f"{tmp_path}/{name}{part}")


def test_a_delta_column_is_found_in_any_case(open_table, tmp_path):
    table = shutil.copytree(STORED / "delta", tmp_path / "t")
    log = table / "_delta_log/00000000000000000000.json"
    log.write_text(log.read_text().replace("word", "Word"))
    assert open_table(table)[0]["Word"] == "b"


def test_times_of_several_units_take_the_finest(open_table, tmp_path):
    times = [datetime.datetime(2024, 1, 1, microsecond=n) for n in (1000, 1)]
    for time, unit in zip(times, ["ms", "us"], strict=True):
        write_parquet(tmp_path / f"t/{unit}.parquet", {"t": pa.array([time], pa.timestamp(unit))})
    assert [row["t"] for row in open_table(tmp_path / "t")] == times
    write_parquet(tmp_path / "t/z.parquet", {"t": pa.array(times, pa.timestamp("us", "UTC"))})
    with refused("z.parquet", "UTC"):
        open_table(tmp_path / "t")


def test_data_with_no_rows_gives_an_empty_batch(open_table, tmp_path):
    x = pa.FixedShapeTensorArray.from_numpy_ndarray(random_array("uint8", 1, 2, 3))
    write_parquet(
        tmp_path / "t/a.parquet", pa.table({"id": [1], "x": x, "word": ["a"]}).slice(0, 0)
    )
    for path, shape in [(tmp_path / "t", (0, 2, 3)), (write(tmp_path / "s", []), (0, WIDTH))]:
        batch = open_table(path)[:]
        assert identical(
            [batch["id"], batch["x"]], [np.zeros(0, np.int64), np.zeros(shape, np.uint8)]
        )


def test_a_file_s_tail_is_read_once(open_table, tmp_path, monkeypatch):
    sizes = []

    class Counted(io.FileIO):
        def read(self, size=-1):
            sizes.append(size)
            return super().read(size)

    monkeypatch.setattr(pa, "OSFile", lambda path: pa.PythonFile(Counted(path), "r"))
    # The second has a footer that is longer than the first request.
    for name, group in [("short", None), ("long", 20)]:
        write_parquet(tmp_path / name / "a.parquet", {"id": range(30_000)}, row_group_size=group)
        sizes.clear()
        assert len(open_table(tmp_path / name)) == 30_000
        footer = pq.read_metadata(tmp_path / name / "a.parquet").serialized_size
        assert sum(sizes) == (16 << 10) + max(64 << 10, footer + (16 << 10))


def test_the_cache_is_sized_for_what_a_dictionary_of_text_expands_to(open_table, tmp_path):
    write_parquet(tmp_path / "t/a.parquet", {"text": ["x" * 2000] * 10_000}, row_group_size=1000)
    with refused("cache_bytes"):
        list(open_table(tmp_path / "t", cache_bytes=5 << 20).loader(use_torch=False))


@pytest.mark.filterwarnings("ignore:The cache")
def test_blocks_that_outgrow_their_estimate_are_not_kept(open_table, tmp_path):
    # The first, the middle and the last row group are sampled.
    text = [""] * 400 + ["x" * 5000] * 2000 + [""] * 400 + ["x" * 5000] * 2000 + [""] * 400
    write_parquet(tmp_path / "t/a.parquet", {"text": text}, row_group_size=400)
    data, before = open_table(tmp_path / "t", cache_bytes=5 << 20), pa.total_allocated_bytes()
    assert [data[row]["text"] for row in range(0, len(text), 400)] == text[::400]
    assert pa.total_allocated_bytes() - before < 1 << 20


def test_a_changed_file_is_an_error_and_a_new_listing_is_other_data(open_table, tmp_path):
    file = tmp_path / "t/a.parquet"
    write_parquet(
        file,
        {"id": range(1000)},
        write_page_checksum=True,
        compression="none",
        use_dictionary=False,
    )
    data = open_table(file.parent)
    contents = bytearray(file.read_bytes())
    contents[4000] ^= 1
    file.write_bytes(contents)
    with refused("Row group 0 of a.parquet", "changed"):
        data[0]
    with refused("Row group 0 of a.parquet", "checksum"):
        open_table(file.parent)[0]
    plain = {"compression": "none", "use_dictionary": False}
    write_parquet(file, {"id": range(1000)}, **plain)
    state = open_table(file.parent).loader().state_dict()
    write_parquet(file, {"id": range(1000)[::-1]}, **plain)
    assert open_table(file.parent)[0]["id"] == 999
    with refused("other data"):
        open_table(file.parent).loader().load_state_dict(state)


def test_a_saved_hugging_face_dataset_opens(open_table, tmp_path):
    import datasets

    x = random_array("uint8", 2500, 2, 3)
    features = {
        "id": datasets.Value("int64"),
        "image": datasets.Array2D((2, 3), "uint8"),
        "tokens": datasets.Sequence(datasets.Value("int32")),
        "label": datasets.ClassLabel(names=["a", "b"]),
    }
    columns = {"id": range(2500), "image": x, "tokens": [[i] * (i % 3) for i in range(2500)]}
    saved = datasets.Dataset.from_dict(
        columns | {"label": ["b"] * 2500}, datasets.Features(features)
    )
    datasets.DatasetDict(train=saved).save_to_disk(tmp_path / "all", num_shards={"train": 2})
    with refused("splits", "train"):
        open_table(tmp_path / "all")
    data = open_table(tmp_path / "all/train")
    assert identical(data.take(slice(None), ragged="tokens")["image"], x)
    assert (data[2498]["tokens"].tolist(), data[0]["label"]) == ([2498] * 2, 1)
    assert sorted_ids(ids_by_step(data, 2, shuffle_seed=1, ragged="tokens")) == list(range(2500))
    shard = next((tmp_path / "all/train").glob("*.arrow"))
    shard.write_bytes(shard.read_bytes()[:-99])
    with refused(shard.name, "cut off"):
        open_table(tmp_path / "all/train")


def classes(data):
    return view_of(data).store.index.classes


def field_with_classes(names):
    """Returns a field of Spark's JSON schema."""
    notes = {"sparktensor.classes": names}
    return {"name": "id", "type": "long", "nullable": True, "metadata": notes}


def test_hugging_face_s_class_names_are_read(open_table, tmp_path):
    import datasets

    def pets(*names):
        label = datasets.ClassLabel(names=list(names))
        features = {"id": datasets.Value("int64"), "label": label, "tags": datasets.Sequence(label)}
        columns = {"id": [7], "label": [0], "tags": [[0, 1]]}
        return datasets.Dataset.from_dict(columns, datasets.Features(features))

    pets("cat", "dog").save_to_disk(tmp_path / "saved")
    pets("cat", "dog").to_parquet(tmp_path / "t/a.parquet")
    for path in (tmp_path / "saved", tmp_path / "t"):
        assert classes(open_table(path)) == {"label": ["cat", "dog"], "tags": ["cat", "dog"]}
        assert classes(open_table(path, columns=["id", "label"])) == {"label": ["cat", "dog"]}
    pets("dog", "cat").to_parquet(tmp_path / "t/b.parquet")
    with refused('"label"', "['cat', 'dog'] in a.parquet", "['dog', 'cat'] in b.parquet"):
        open_table(tmp_path / "t")
    assert classes(open_table(tmp_path / "t", columns="id")) == {}


def test_the_class_names_in_a_spark_schema_are_read(open_table, tmp_path):
    schema = {"type": "struct", "fields": [field_with_classes(["ant", "bee"])]}
    manifest = write(tmp_path / "s", [2]) / "snapshot.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"spark_schema": schema}))
    notes = {"org.apache.spark.sql.parquet.row.metadata": json.dumps(schema)}
    write_parquet(tmp_path / "t/a.parquet", pa.table({"id": [0, 1]}, metadata=notes))
    assert (
        classes(open_table(tmp_path / "s"))
        == classes(open_table(tmp_path / "t"))
        == {"id": ["ant", "bee"]}
    )
    assert classes(open_table(tmp_path / "s", columns="x")) == {}
    assert classes(open_table(write_delta_log(tmp_path / "t", schema["fields"]))) == {
        "id": ["ant", "bee"]
    }
    with refused('"id"', "its log", "a.parquet"):
        open_table(write_delta_log(tmp_path / "t", [field_with_classes(["bee", "ant"])]))
