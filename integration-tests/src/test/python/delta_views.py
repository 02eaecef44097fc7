"""Holds the tables that DeltaTablesTest has written, and random views of them, to Spark's rows."""

import datetime
import functools
import itertools
import json
import operator
import random
import sys
from pathlib import Path

import pyarrow.compute as pc
import pyarrow.parquet as pq

sys.path.insert(0, str(Path(__file__).resolve().parents[4] / "python"))
import spark_tensor as st

CASES = Path(sys.argv[1])
RANDOM = random.Random(3)
TESTS = {"<": pc.less, "<=": pc.less_equal, ">": pc.greater, ">=": pc.greater_equal}
TESTS |= {"=": pc.equal, "!=": pc.not_equal}


def open_case(case, **options):
    options |= {"version": case.get("version"), "partition_time_zone": case.get("zone")}
    return st.open(case["path"], cache_dir=CASES.parent, **options)


def values(data):
    return data[:]["id"].tolist() if len(data) else []


def check_rows(case, expected):
    data = open_case(case)
    found = data.take(slice(None), batch_format="pyarrow")
    rows = sorted(found.to_pylist(), key=lambda row: row["id"])
    for row, wanted in zip(rows, expected.values(), strict=True):
        for name, value in row.items():
            # NaN equals itself only as text.
            assert value == wanted[name] or str(value) == str(wanted[name]) == "nan", (name, row)
    if "state" in case:  # The zone is a part of the identity, and the same part in Java.
        open_case(case, columns=["id"]).loader(resume=case["state"], use_torch=False).close()
    if "order" in case:
        assert found["id"].to_pylist() == case["order"], case["path"]


def expression(alternatives):
    def test(name, comparison, value):
        value = datetime.date.fromisoformat(value) if name == "day" else value
        return TESTS[comparison](pc.field(name), value)

    each = [functools.reduce(operator.and_, itertools.starmap(test, all_)) for all_ in alternatives]
    return functools.reduce(operator.or_, each)


def check_view(case, expected, number):
    tuples = [[tuple(test) for test in tests] for tests in case["filters"][number]]
    data = open_case(case, columns=["id"], filter=RANDOM.choice([tuples, expression(tuples)]))
    ids = [each for each in case["order"] if expected[each][f"filter{number}"]]
    assert values(data) == ids, (case["path"], tuples)
    if RANDOM.random() < 0.7:
        by = RANDOM.choice([None, "day", "word", ["series", "v"]])
        parts = data.split([0.6, 0.3, 0.1], by=by, seed=RANDOM.randrange(100))
        owner = {each: n for n, part in enumerate(parts) for each in values(part)}
        assert [values(part) for part in parts] == [
            [each for each in ids if owner[each] == n] for n in range(3)
        ]
        keys = [by] if isinstance(by, str) else by or ["id"]
        groups = {(*(expected[each][key] for key in keys), owner[each]) for each in ids}
        assert len(groups) == len({group[:-1] for group in groups}), (case["path"], by)
        data, ids = parts[0], values(parts[0])
    if RANDOM.random() < 0.5:
        length, stride = RANDOM.randint(2, 20), RANDOM.randint(1, 3)
        by = "series" if case["has_series"] else None
        series = [list(own) for _, own in itertools.groupby(ids, lambda i: expected[i].get(by))]
        ids = [
            own[i : i + length] for own in series for i in range(0, len(own) - length + 1, stride)
        ]
        data = data.sequences(length, by, stride)
        assert values(data) == ids, (case["path"], tuples, length, stride)
    if len(ids) >= 24:
        check_resume(data, ids)
    return len(ids) >= 24


def check_resume(data, ids):
    """Stops an epoch twice, and goes on with another number of workers."""
    options = {
        "shuffle_seed": RANDOM.randrange(100),
        "window_bytes": RANDOM.choice([3000, 1 << 20]),
    }
    seen, state = [], None
    sizes = [*RANDOM.sample([2, 3, 4], 2), 1]
    for workers, steps in zip(sizes, [1, RANDOM.randint(0, 1), None], strict=True):
        states = []
        for rank in range(workers):
            with data.loader(
                rank=rank, world_size=workers, batch_size=2, use_torch=False, **options
            ) as loader:
                if state is not None:
                    loader.load_state_dict(state)
                for batch in itertools.islice(iter(loader), steps and steps * len(ids) // 24):
                    seen += batch["id"].tolist()
                states.append(loader.state_dict())
        state = states[0]
    assert sorted(seen) == sorted(ids), (data, options, sizes)


cases, resumed = json.loads(CASES.read_text()), []
for case in cases:
    spark = {row["id"]: row for row in pq.read_table(case["expected"]).sort_by("id").to_pylist()}
    check_rows(case, spark)
    resumed += [check_view(case, spark, number) for number in range(len(case.get("filters", ())))]
assert sum(resumed) >= len(resumed) / 3 and "pyspark" not in sys.modules
print(f"{len(cases)} tables agree.")
