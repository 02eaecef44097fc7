"""Iceberg tables that Spark has written and changed at random have the rows that Spark reads."""

import datetime
import decimal
import os
import subprocess
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from conftest import ROOT
from pyiceberg.table import StaticTable

pytestmark = pytest.mark.deployed
# Iceberg has no runtime for Spark 4.3. `bin/test --all` downloads these.
SPARK, RUNTIME = ROOT / ".venv/spark/4.0.5", ROOT / ".venv/iceberg"


@pytest.fixture(scope="module")
def lake(tmp_path_factory):
    folder, (jar,) = tmp_path_factory.mktemp("lake"), RUNTIME.glob("*.jar")
    environment = os.environ | {"PYTHONPATH": str(SPARK), "SPARK_HOME": str(SPARK / "pyspark")}
    job = [sys.executable, Path(__file__).with_name("iceberg_job.py"), folder, jar, "1"]
    subprocess.run(job, env=environment, cwd=folder, check=True)
    return folder


def spark_rows(folder):
    return pq.read_table(folder, coerce_int96_timestamp_unit="us")


def assert_same(data, expected):
    found = pa.table(data.take(slice(None), batch_format="pyarrow"))
    assert found.column_names == expected.column_names and len(expected)
    for own, wanted in zip(found.schema.types, expected.schema.types, strict=True):
        assert own == wanted or pa.types.is_nested(own) or pa.types.is_timestamp(own)
    assert found.sort_by("id").to_pylist() == expected.cast(found.schema).sort_by("id").to_pylist()


@pytest.mark.parametrize("name", ["positions", "vectors", "equality", "defaults", "imported"])
def test_each_snapshot_has_spark_s_rows(lake, open_table, name):
    for rows in (lake / "rows" / name).iterdir():
        expected, version = spark_rows(rows), None if rows.name == "current" else int(rows.name)
        columns = expected.column_names if name == "defaults" else None
        data = open_table(lake / "db" / name, version=version, columns=columns)
        assert_same(data, expected)
        assert data._store.index.kept or name in ("defaults", "imported")
        assert (
            any("Row group 1 " in data._store.index.name(n) for n in range(9)) or name == "imported"
        )


@pytest.mark.parametrize("name", ["positions", "vectors"])
def test_filters_keep_spark_s_rows_and_skip_files(lake, open_table, name):
    table, expected = (
        StaticTable.from_metadata(str(lake / "db" / name)),
        spark_rows(lake / "rows" / name / "current"),
    )
    expected = expected.set_column(
        expected.column_names.index("at"), "at", expected["at"].cast(pa.timestamp("us", "UTC"))
    )
    day = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
    blocks = len(open_table(table)._store.index.rows)
    for condition in [
        pc.field("kind") == "é:#?",
        pc.field("kind").is_null() & (pc.field("id") < 900),
        pc.field("at") < day,
        (pc.field("at") >= day + datetime.timedelta(2)) & (pc.field("x") < 400),
        pc.field("id").isin(expected["id"][-3:].to_pylist()),
        pc.field("cost") > decimal.Decimal("20.00"),
    ]:
        data = open_table(table, filter=condition)
        assert_same(data, expected.filter(condition))
        assert len(data._store.index.rows) < blocks


def test_orc_files_and_variants_are_refused(lake, open_table):
    with pytest.raises(st.TensorError, match=r"\.orc.*in ORC"):
        open_table(lake / "db/orc")
    with pytest.raises(st.TensorError, match='"v".*variant'):
        open_table(lake / "db/defaults")
