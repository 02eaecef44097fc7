"""Delta logs that are written with no Spark. DeltaTablesTest has the tables that Spark writes."""

import datetime
import json
import pickle
import sys

import pyarrow.compute as pc
import pytest
import snapshots
from conftest import ROOT
from helpers import refused
from parquet_tables import write_parquet
from s3_server import S3Server
from spark_tensor._storage._files import _locations, _remote

sys.path.append(str(ROOT / "core/src/test/python"))
import delta_logs
from delta_logs import VECTORS, Table, add, inline, without


@pytest.fixture(scope="module")
def logs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("logs")
    delta_logs.write(folder)
    return folder


@pytest.fixture(scope="module")
def s3_server():
    server = S3Server(lambda request: request.method != "PUT")
    yield server
    server.http.shutdown()


@pytest.fixture
def s3(s3_server):
    s3_server.hook, s3_server.paths = None, []
    return s3_server


def ids(data):
    return data[:]["id"].tolist()


def test_each_log_gives_its_rows_or_is_refused(open_table, logs):
    cases = json.loads((logs / "cases.json").read_text())
    assert len(cases) > 20
    for name, case in cases.items():
        if "ids" in case:
            assert ids(open_table(logs / name)) == case["ids"], name
        else:
            with refused(*case["words"]):
                open_table(logs / name)


def test_partition_times_are_in_utc_or_the_given_zone(open_table, logs):
    def column(data, name):
        rows = data.take(slice(None, None, 10), batch_format="pyarrow")
        return [str(each).removesuffix("+00:00") for each in rows[name].to_pylist()]

    zoned = ["2024-07-01 12:00:00.000001", "2024-07-01 06:30:00"]
    utc = open_table(logs / "partitions")
    assert column(utc, "at") == [
        "2024-07-01 12:00:00",
        *zoned,
        "2024-03-10 02:30:00",
        "2024-11-03 01:30:00",
    ]
    assert column(utc, "number") == ["inf", "-inf", "nan", "0.10000000149011612", "None"]
    # These share a cache.
    east = pickle.loads(pickle.dumps(open_table(logs / "partitions", partition_time_zone="+05:30")))
    assert column(east, "at")[:3] == ["2024-07-01 06:30:00", *zoned]
    west = open_table(logs / "partitions", partition_time_zone="America/New_York")
    assert column(west, "at") == [
        "2024-07-01 16:00:00",
        *zoned,
        "2024-03-10 07:30:00",
        "2024-11-03 05:30:00",
    ]
    assert column(west, "local") == [
        "2024-07-01 12:00:00.500000",
        "2024-07-01 12:00:00",
        "2024-07-01 00:00:00",
        "1969-12-31 23:59:59.999999",
        "None",
    ]
    state = utc.loader(use_torch=False).state_dict()
    open_table(logs / "partitions", partition_time_zone="UTC").loader(resume=json.dumps(state))
    with refused("other data"):
        west.loader(resume=json.dumps(state))
    filtered = {"columns": ["at"], "filter": pc.field("id") >= 0}
    state = open_table(logs / "partitions", **filtered).loader(use_torch=False).state_dict()
    with refused("other data"):
        open_table(logs / "partitions", partition_time_zone="+01", **filtered).loader(resume=state)


def test_a_wrong_zone_or_partition_value_is_refused(open_table, logs, tmp_path):
    for zone in ("Mars/Olympus", "+25:00", "../UTC", ""):
        with refused("partition_time_zone", "no time zone"):
            open_table(logs / "partitions", partition_time_zone=zone)
    with refused("no Delta table", "partition_time_zone"):
        open_table(snapshots.write(tmp_path / "snapshot", [1]), partition_time_zone="UTC")
    for name, text in [("n", "300"), ("at", "noon"), ("ok", "maybe")]:
        with refused(f'"{text}"', f'column "{name}"', "Leave it out"):
            open_table(logs / "wrong values", columns=[name])
    assert len(open_table(logs / "wrong values", columns=["id"])) == 10


def test_a_filter_touches_no_file_that_the_log_rules_out(open_table, tmp_path):
    table = Table(tmp_path / "t", day="date")
    table.commit(add(table.file("kept.parquet", day="2024-01-01"), inline([2])))
    gone = table.file("gone.parquet", 10, day="2024-01-02")
    bounds = {"minValues": {"id": 10}, "maxValues": {"id": 19}, "nullCount": {"id": 0}}
    table.commit(add(gone, table.vectors([1])[0], stats=json.dumps(bounds)))
    (table.folder / "gone.parquet").unlink()
    (table.folder / VECTORS).unlink()
    assert ids(open_table(table.folder, filter=[("day", "<", "2024-01-02")])) == without(10, 2)
    assert ids(open_table(table.folder, filter=pc.field("id") < 10)) == without(10, 2)
    with refused("VACUUM"):
        open_table(table.folder, filter=pc.field("id") <= 10)


def test_bounds_that_were_cut_off_lose_no_row(open_table, tmp_path):
    at = datetime.datetime(2024, 1, 1, 0, 0, 0, 999, datetime.timezone.utc)
    table = Table(tmp_path / "t")
    fields = {"id": "long", "at": "timestamp", "word": "string", "x": "double"}
    schema = json.dumps({"fields": [{"name": n, "type": t} for n, t in fields.items()]})
    file = table.folder / "a.parquet"
    write_parquet(file, {"id": [7], "at": [at], "word": ["abc"], "x": [float("nan")]})
    limits = {"id": None, "at": "2024-01-01T01:00:00.000+01:00", "word": "ab", "x": 0}
    statistics = json.dumps({"minValues": limits, "maxValues": limits})
    table.commit(
        {"metaData": {"id": "1", "schemaString": schema}},
        add({"path": file.name, "size": file.stat().st_size}, stats=statistics),
    )
    tests = [("id", "=", 7), ("at", ">=", at), ("word", ">", "ab"), ("x", "!=", 0.0)]
    assert ids(open_table(table.folder, columns=["id"], filter=tests)) == [7]
    file.unlink()
    assert (
        len(open_table(table.folder, filter=[("at", ">", at + datetime.timedelta(hours=1))])) == 0
    )


def test_a_remote_clone_reads_its_own_bucket_alone(open_table, s3, tmp_path):
    table = Table(tmp_path / "lake/clone")
    files = [table.file(f"../source/{n}.parquet", 10 * n) for n in range(4)]
    vectors = table.vectors([0], [1], [2], [3])
    tops = ["", "s3://bucket", "s3a://bucket", "s3n://bucket"]
    paths = [f"{top}/lake/source/{n}.parquet" for n, top in enumerate(tops)]
    table.commit(*(add(f, v, path=p) for f, v, p in zip(files, vectors, paths, strict=True)))
    local = tmp_path / "lake/source/0.parquet"
    outside = [local.as_uri(), "s3://other/lake/source/0.parquet", "dbfs:/lake/source/0.parquet"]
    for path in [*outside, str(local)]:
        table.commit(add(files[0], path=path))
        table.commit(delta_logs.remove(files[0], path=path))
    s3.upload(tmp_path / "lake", "lake")

    def open_clone(version):
        return open_table("s3://bucket/lake/clone", version=version, storage_options=s3.options)

    assert ids(open_clone(1)) == without(40, 0, 11, 22, 33)
    assert s3.paths.count(f"/bucket/lake/clone/{VECTORS}") == 1
    for n, path in enumerate(outside):
        with refused("another store", path):
            open_clone(2 + 2 * n)
    with refused("0.parquet in s3://bucket", "missing"):
        open_clone(8)
    assert all(path.startswith("/bucket") for path in s3.paths)


def test_a_remote_file_costs_one_request_and_its_version_is_still_checked(open_table, s3, tmp_path):
    table = Table(tmp_path / "t")
    table.commit(*(add(table.file(f"{n}.parquet", 10 * n)) for n in range(3)))
    s3.upload(table.folder, "t")

    def open_remote():
        return open_table("s3://bucket/t", storage_options=s3.options)

    data = open_remote()
    assert sorted(path for path in s3.paths if path.endswith(".parquet")) == [
        f"/bucket/t/{n}.parquet" for n in range(3)
    ]
    assert data[0]["id"] == 0
    s3.call("PUT", "/bucket/t/1.parquet", (table.folder / "2.parquet").read_bytes())
    with refused("1.parquet", "has changed"):
        data[10]
    write_parquet(tmp_path / "shorter.parquet", {"id": [0]})
    s3.call("PUT", "/bucket/t/1.parquet", (tmp_path / "shorter.parquet").read_bytes())
    with refused("1.parquet", "bytes, and should have"):
        open_remote()
    s3.call("DELETE", "/bucket/t/1.parquet")
    with refused("1.parquet", "VACUUM"):
        open_remote()


def test_azure_s_spellings_name_one_container():
    def names(table, path):
        return _locations.located(_remote.folder_at(table, {}), [path])[1]

    table = "abfss://box@one.dfs.core.windows.net/lake/t"
    assert names(table, "wasbs://box@one.blob.core.windows.net/lake/s/a") == ["s/a"]
    assert names("az://box/t", "abfss://box@one.dfs.core.windows.net/t/a") == ["a"]
    assert names("dbfs:/lake/t", "dbfs:/Volumes/a") == ["Volumes/a"]
    for where, path in [
        (table, "abfss://box@two.dfs.core.windows.net/lake/t/a"),
        (table, "abfss://bag@one.dfs.core.windows.net/lake/t/a"),
        ("dbfs:/lake/t", "file:/data/a"),
        ("dbfs:/lake/t", "../../../data/a"),
    ]:
        with refused("another store", path):
            names(where, path)
