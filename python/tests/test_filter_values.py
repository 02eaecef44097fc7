"""The values in a filter's tuples, as people type them, against Python's and pandas' comparisons."""

import datetime
import math
import operator
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import spark_tensor as st
from helpers import refused
from parquet_tables import write_parquet

TESTS = {"==": operator.eq, "!=": operator.ne, "<": operator.lt, ">=": operator.ge}
TESTS |= {"<=": operator.le, ">": operator.gt}


@pytest.fixture
def keeper(tmp_path):
    """Writes a column "x", and returns what gives the numbers of the rows that pass a test of it."""

    def written(values):
        path = tmp_path / "a.parquet"
        write_parquet(path, {"id": range(len(values)), "x": values}, row_group_size=3)
        return lambda *test: st.open(path, columns=["id"], filter=[("x", *test)])[:]["id"].tolist()

    return written


@pytest.mark.parametrize(
    ("kind", "stored", "given"),
    [
        (pa.int64(), [-3, 2, 10**6, 2**24 + 1, 2**63 - 1], [1e6, -2.5, 2.0**63, -math.inf]),
        (pa.uint64(), [0, 5, 2**63, 2**64 - 1], [-1, 2**63, 2**70]),
        (
            pa.decimal128(3, 2),
            [Decimal(n) / 100 for n in (-999, 10, 500)],
            [5, Decimal("0.105"), 10],
        ),
    ],
    ids=["int64", "uint64", "decimal"],
)
def test_integers_and_decimals_compare_exactly_with_any_number(keeper, kind, stored, given):
    kept = keeper(pa.array([*stored, None], kind))
    for value in given:
        for test, compare in TESTS.items():
            wanted = [i for i, each in enumerate(stored) if compare(each, value)]
            assert kept(test, value) == wanted, (test, value)
    assert kept("in", given) == [i for i, each in enumerate(stored) if each in given]


@pytest.mark.parametrize("kind", [pa.float32(), pa.float64(), pa.decimal128(5, 1)], ids=str)
def test_a_float_means_the_digits_that_were_typed(keeper, kind):
    kept = keeper(pa.array(["0.1", "0.2", "0.7", None]).cast(kind))
    assert (kept("==", 0.1), kept("<=", 0.2), kept(">=", 0.7)) == ([0], [0, 1], [2])
    assert (kept("in", [0.1, 0.7, None]), kept("<", 1e300)) == ([0, 2, 3], [0, 1, 2])


@pytest.mark.parametrize("zone", [None, "UTC", "America/New_York"])
def test_times_compare_as_in_pandas(keeper, zone):
    times = pd.date_range("2024-01-31 12:00", periods=8, freq="3h", tz=zone)
    times = times.astype(pd.DatetimeTZDtype("ns", zone) if zone else "datetime64[ns]")
    times += pd.to_timedelta([0, 0, 0, 0, 0, 7, 0, 0])
    kept = keeper(pa.array(times))
    for value in ["2024-02-01", "2024-02-01 06:00", times[5], *["2024-02-01T06:00Z"] * bool(zone)]:
        assert kept(">", value) == np.flatnonzero(times > value).tolist(), value
    assert kept("==", datetime.date(2024, 2, 1)) == [4]
    assert kept("in", ["2024-02-01", times[5]]) == kept("in", times[4:6]) == [4, 5]
    with refused("only one of them has a time zone"):
        kept(">", pd.Timestamp("2024-02-01", tz=None if zone else "UTC"))
    with refused('"x", which is timestamp'):
        kept(">", "02/01/2024")


def test_a_time_that_is_finer_than_its_column_is_not_rounded(keeper):
    start = datetime.datetime(2024, 1, 1)
    kept, later = keeper(pa.array([start], pa.timestamp("ms"))), start.replace(microsecond=1)
    assert (kept("<", later), kept("==", later), kept("==", start)) == ([0], [], [0])


def test_a_date_comes_from_numpy_or_text_and_an_expression_says_so(keeper, tmp_path):
    days = np.arange("2024-01-01", "2024-01-05", dtype="datetime64[D]")
    kept = keeper(pa.array(days))
    assert kept(">", days[1]) == kept("in", days[2:]) == kept(">=", "2024-01-03") == [2, 3]
    with refused("Only tuples take a date"):
        st.open(tmp_path / "a.parquet", filter=pc.field("x") > "2024-01-01")


def test_members_come_from_any_collection_and_are_read_once(keeper, tmp_path):
    kept = keeper(["a", "b", None])
    assert (kept("in", []), kept("not in", []), kept("in", [None])) == ([], [0, 1, 2], [2])
    for given in ({"b": 1, None: 2}.keys(), ["b", math.nan], pd.Series(["b", pd.NA], dtype=object)):
        assert kept("in", given) == [1, 2]
    data = st.open(tmp_path / "a.parquet", filter=[("id", "in", iter(np.arange(2)))])
    assert pickle.loads(pickle.dumps(data))[:]["id"].tolist() == [0, 1]


def test_a_value_takes_the_type_that_all_files_give_its_column(tmp_path):
    write_parquet(tmp_path / "t/day=1/a.parquet", {"x": [2]})
    write_parquet(tmp_path / "t/day=2/a.parquet", {"x": [2.5]})
    for test in [("x", "==", 2.5), ("x", "in", [2.5])]:
        assert st.open(tmp_path / "t", filter=[test, ("day", ">", 0)])[:]["x"].tolist() == [2.5]
