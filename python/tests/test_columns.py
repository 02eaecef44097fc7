"""How a table's columns are found in a file, and which of them are refused."""

import json

import pyarrow as pa
import pytest
from helpers import refused
from parquet_tables import edit_footer, write_delta_log, write_parquet
from spark_tensor._storage import _convert
from spark_tensor._storage._files._folders import Folder
from spark_tensor._storage._parquet import _footers, _matching, _row_group_decoding
from spark_tensor._storage._parquet._matching import Source
from spark_tensor._storage._parquet._row_groups import RowGroups

VARIANT = {"metadata": b"\x01\x00\x00", "value": b"\x00"}


def stored(name, number, kind):
    return pa.field(name, kind, metadata={"PARQUET:field_id": str(number)})


def mapped(name, number, kind):
    notes = {"delta.columnMapping.id": number, "delta.columnMapping.physicalName": f"col-{number}"}
    return {"name": name, "type": kind, "metadata": notes}


def struct(*fields):
    return {"type": "struct", "fields": list(fields)}


@pytest.mark.parametrize("piece_bytes", [8, 1 << 20])
@pytest.mark.parametrize("mode", ["name", "id"])
def test_mapped_fields_are_followed_at_any_depth(
    open_table, tmp_path, monkeypatch, mode, piece_bytes
):
    def field(number, kind):
        # By id, even a name that is another field's does not count.
        return stored(f"COL-{number}" if mode == "name" else f"col-{number + 1}", number, kind)

    monkeypatch.setattr(_row_group_decoding, "PIECE_BYTES", piece_bytes)
    old = pa.struct([field(11, pa.int32()), field(12, pa.string()), field(13, pa.float32())])
    kinds = [old, pa.list_(old), pa.map_(old, old), pa.int8()]
    value = 1, "dropped", 0.5
    columns = [[None, value], [[], [None, value]], [None, [(value, value)]], [7, 8]]
    schema = pa.schema([field(n, kind) for n, kind in enumerate(kinds, 1)])
    write_parquet(tmp_path / "t/a.parquet", pa.table(columns, schema=schema))
    new = struct(mapped("z", 13, "double"), mapped("b", 14, "string"), mapped("a", 11, "long"))
    fields = [
        mapped("m", 3, {"type": "map", "keyType": new, "valueType": new}),
        mapped("l", 2, {"type": "array", "elementType": new}),
        mapped("s", 1, new),
        mapped("again", 5, "byte"),
    ]
    now = {"z": 0.5, "b": None, "a": 1}
    assert list(open_table(write_delta_log(tmp_path / "t", fields, mode))) == [
        {"m": None, "l": [], "s": None, "again": None},
        {"m": [(now, now)], "l": [None, now], "s": now, "again": None},
    ]


def test_a_field_that_is_added_again_is_not_taken_from_the_cache(open_table, tmp_path):
    kind = pa.struct([stored("col-2", 2, pa.int64())])
    write_parquet(
        tmp_path / "t/a.parquet", pa.table([[(5,)]], schema=pa.schema([stored("col-1", 1, kind)]))
    )
    for mode in ("name", "id"):
        for number, expected in [(2, 5), (3, None)]:
            fields = [mapped("s", 1, struct(mapped("a", number, "long")))]
            data = open_table(write_delta_log(tmp_path / "t", fields, mode))
            assert data[0] == {"s": {"a": expected}}


def test_a_file_with_no_ids_or_two_matches_is_refused(open_table, tmp_path):
    write_parquet(tmp_path / "t/a.parquet", {"col-1": [1], "Col-2": [2], "COL-2": [3]})
    fields = [mapped("x", 1, "long"), mapped("y", 2, "long")]
    with refused('"z"', "no id"):
        open_table(write_delta_log(tmp_path / "t", [{"name": "z", "type": "long"}], "id"))
    with refused("a.parquet", '"x"', "field id"):
        open_table(write_delta_log(tmp_path / "t", fields, "id"))
    with refused("a.parquet", '"y"', "['Col-2', 'COL-2']"):
        open_table(write_delta_log(tmp_path / "t", fields, "name"))
    assert list(open_table(tmp_path / "t", columns=["x"])) == [{"x": 1}]


def test_fallback_names_and_defaults(tmp_path):
    write_parquet(
        tmp_path / "a.parquet", {"was": [{"old": 1}, None], "n": pa.array([3, 4], "int8")}
    )
    folder = Folder(str(tmp_path))
    parts = _footers.read(folder, folder.files(), with_heads=False)
    inner = Source("a", 2, ("old",)), Source("b", 3, (), default=pa.scalar("none"))
    kinds = {"s": pa.struct({"a": pa.int64(), "b": pa.string()}), "n": pa.int64(), "d": pa.int64()}
    decoders = [_convert.decoder(pa.field(*pair)) for pair in kinds.items()]
    sources = [Source("s", 1, ("is", "was"), inner), Source("n", 4, ("n",))]
    sources.append(Source("n", 5, (), default=pa.scalar(9)))
    found = _matching.find(parts[0].schema, list(zip(decoders, sources, strict=True)))
    projected = found["s"].project(pa.array([{"old": 0}, {"old": 1}, None])[1:])
    assert list(found) == ["s", "n"] and projected.to_pylist() == [{"a": 1, "b": "none"}, None]
    index = RowGroups(folder, parts, decoders, sources)
    assert index.facts(0) == {"n": (pa.scalar(3), pa.scalar(4), False), "d": pa.scalar(9)}
    sources[2] = sources[2]._replace(default=pa.scalar(8))
    assert RowGroups(folder, parts, decoders, sources).key(0) != index.key(0)


def test_a_name_with_a_dot_is_no_path(open_table, tmp_path):
    write_parquet(tmp_path / "a.parquet", {"a": [{"b": "x"}], "a.b": ["y"]})
    assert list(open_table(tmp_path / "a.parquet", columns=["a.b", "a"])) == [
        {"a.b": "y", "a": {"b": "x"}}
    ]


@pytest.mark.parametrize(
    ("annotation", "word"),
    [
        (b"\x5c\x0c\x20\x13\x01\x00\x00", "variant"),
        (b"\x5c\x0c\x7e\x00\x00", "logical type 63"),
        # It is called a list, and has nothing that repeats.
        (b"\x15\x06", "PyArrow refuses"),
    ],
)
@pytest.mark.parametrize("depth", [0, 1, 2])
def test_an_unreadable_column_is_refused_only_if_it_is_asked_for(
    open_table, tmp_path, annotation, word, depth
):
    shredded = VARIANT | {"typed_value": 1}
    value = [shredded, {"n": 1, "v": shredded}, [{"v": shredded}]][depth]
    name = "odd" if depth else "v"
    for n in range(3):
        file = tmp_path / f"t/{n}.parquet"
        write_parquet(file, {"id": [n], name: [value], "word": ["a"]}, store_schema=False)
        edit_footer(file, b"\x18\x01v\x15\x06\x00", b"\x18\x01v\x15\x06" + annotation + b"\x00")
    with refused(f'"{name}"', word, "Leave it out"):
        open_table(tmp_path / "t")
    data = open_table(tmp_path / "t", columns=["word", "id"])
    assert list(data) == [{"word": "a", "id": n} for n in range(3)]
    assert data.loader(shuffle_seed=1, use_torch=False).state_dict()["options"]["seed"] == "1"


def test_a_variant_that_only_spark_s_schema_shows_is_refused(open_table, tmp_path):
    inner = struct({"name": "n", "type": "long"}, {"name": "v", "type": "variant"})
    fields = [{"name": "id", "type": "long"}, {"name": "s", "type": inner}]
    notes = {"org.apache.spark.sql.parquet.row.metadata": json.dumps(struct(*fields))}
    table = pa.table({"id": [1], "s": [{"n": 2, "v": VARIANT}]}, metadata=notes)
    write_parquet(tmp_path / "t/a.parquet", table)
    with refused('"s"', "variant"):
        open_table(tmp_path / "t")
    write_delta_log(tmp_path / "t", [*fields, {"name": "g", "type": "geometry(OGC:CRS84)"}])
    for name, word in [("s", "variant"), ("g", "geometry")]:
        with refused(f'"{name}"', word):
            open_table(tmp_path / "t", columns=[name])
    assert list(open_table(tmp_path / "t", columns=["id"])) == [{"id": 1}]


def test_a_variant_that_the_table_has_dropped_is_not_in_the_way(open_table, tmp_path):
    write_parquet(tmp_path / "t/a.parquet", {"s": [{"v": VARIANT, "n": 2}]}, store_schema=False)
    group = b"\x18\x01v\x15\x04"
    edit_footer(tmp_path / "t/a.parquet", group, group + b"\x5c\x0c\x20\x00\x00")
    write_delta_log(tmp_path / "t", [{"name": "s", "type": struct({"name": "n", "type": "long"})}])
    assert list(open_table(tmp_path / "t")) == [{"s": {"n": 2}}]
