"""Writes tables, appends to them, and records in `cases.json` what Python makes of their views."""

import datetime
import decimal
import itertools
import json
import os
import random
import shutil
import sys
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
from delta_logs import Table, add, inline, remove

ROOT = Path(__file__).resolve().parents[4]
sys.path.insert(0, str(ROOT / "python"))
import spark_tensor as st

FOLDER = Path(sys.argv[1])
DRAW = random.Random(26)


def write(path, ids, kind="int32"):
    """An id is its row's number among the stored rows, until a file is put before it."""
    path.parent.mkdir(exist_ok=True)
    users = [f"u{DRAW.randrange(40)}" for _ in ids]
    columns = {"id": ids, "user": users, "w": pa.array([1 + n % 3 for n in ids], kind)}
    pq.write_table(pa.table(columns), path, row_group_size=25)
    return {"path": path.name, "size": path.stat().st_size, "partitionValues": {}}


def parquet(folder):
    write(folder / "b.parquet", range(200))
    os.utime(folder / "b.parquet", (1e9, 1e9))
    return lambda: write(folder / "a.parquet", range(200, 260))


def delta(folder):
    """One row group is deleted whole. The append also deletes more, and widens a column."""

    def metadata(kind):
        types = {"id": "long", "user": "string", "w": kind}
        fields = [{"name": name, "type": each} for name, each in types.items()]
        schema = json.dumps({"type": "struct", "fields": fields})
        return {"metaData": table.header[1]["metaData"] | {"schemaString": schema}}

    table, file = Table(folder), write(folder / "a.parquet", range(200))
    deleted = {*range(25, 50), *DRAW.sample(range(175), 40)}
    table.commit(metadata("integer"), add(file, inline(deleted)))
    return lambda: table.commit(
        metadata("long"),
        remove(file, inline(deleted)),
        add(file, inline(deleted | {180, 181})),
        add(write(folder / "b.parquet", range(200, 260), "int64")),
    )


def snapshot(folder):
    shutil.copytree(ROOT / "integration-tests/src/test/snapshots/1/ids", folder)
    manifest = folder / "snapshot.json"
    whole = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(whole | {"blocks": whole["blocks"][:9], "shuffled": True}))
    return lambda: manifest.write_text(json.dumps(whole))


def random_case(table, number):
    key, weight = ("id", "id") if table == "snapshot" else ("USER", "w")
    splits = []
    for _ in range(number % 3):
        fractions, part = DRAW.choice([([0.9, 0.1], 0), ([0.3, 0, 0.7], 2), ([0.5, 0.5], 1)])
        by, seed = DRAW.choice([[], [], [key], [key, "id"]]), DRAW.randint(-(2**63), 2**63 - 1)
        splits.append({"fractions": fractions, "by": by, "seed": seed, "part": part})
    options = {
        "shuffle_seed": None if number % 5 == 4 else number,
        "window_bytes": DRAW.choice([700, 2000, 1 << 30]),
        "span_blocks": DRAW.choice([1, 3, 640]),
        "lanes": DRAW.randint(1, 3),
    }
    recipe = ["", "", "", "weighted", "balanced", "mix", "mix until all"][number % 7]
    return {
        "table": table,
        "splits": splits,
        "recipe": recipe,
        "weight": weight,
        "options": options,
    }


def view(case):
    data = st.open(FOLDER / case["table"], cache_dir=FOLDER)
    for split in case["splits"]:
        data = data.split(split["fractions"], split["by"] or None, split["seed"])[split["part"]]
    return data


def loader(case, **options):
    data, recipe = view(case), case["recipe"]
    if recipe == "mix":
        data = st.mix([data, data.weighted(case["weight"])])
    elif recipe == "mix until all":
        data = st.mix([data, data.balanced(case["weight"])], [1, 3], until="all")
    elif recipe:
        data = getattr(data, recipe)(case["weight"])
    return data.loader(use_torch=False, **case["options"], **options)


def steps(own, count=None):
    """Returns the ids of each batch of the next epoch, with the state after it."""
    return [[batch["id"].tolist(), own.state()] for batch in itertools.islice(own, count)]


def appended():
    cases = []
    for kind in (parquet, delta, snapshot):
        append = kind(FOLDER / kind.__name__)
        own = [random_case(kind.__name__, len(cases) + n) for n in range(7)]
        for case in own:
            case["options"]["batch_size"] = max(2, len(view(case)) // 6)
            with loader(case) as begun:
                case["state"] = steps(begun, 2)[-1][1]
        append()
        for case in own:
            with loader(case, resume=case["state"]) as resumed:
                case["left"], case["next"] = steps(resumed), steps(resumed)
            case["ids"] = view(case)[:]["id"].tolist()
        cases += own
    return cases


def keys():
    """Returns, for a column of each type, the ids in each of eight parts."""
    small = [*range(-20, 20), None]
    whole = [0, 1, 2**31, 2**53 + 1, 2**63 - 1, 2**63, 2**64 - 1, *range(2, 35), None]
    reals = [0.0, -0.0, 0.1, 2.0**63, -(2.0**63), *map(float, ["nan", "-nan", "inf", "-inf"])]
    reals += [n and n / 4 for n in small[9:]]
    exact = [0, 2**63, -(2**63), 2**63 - 1, 10**25, "0.000001", "-100.50"]
    exact = [*map(decimal.Decimal, exact), *(n and decimal.Decimal(n) / 4 for n in small[7:])]
    days = [
        None if n is None else datetime.date(2000, 1, 1) + datetime.timedelta(n * 9000)
        for n in small
    ]
    texts = ["", "é", "\0", *(None if n is None else f"ключ {n}" for n in small[3:])]
    columns = {
        "bool": pa.array([None if n is None else n > 0 for n in small]),
        **{kind: pa.array(small, kind) for kind in ("int8", "int16", "int32", "int64")},
        "uint8": pa.array([n and n % 256 for n in small], "uint8"),
        "uint32": pa.array([n and n % 2**32 for n in small], "uint32"),
        "uint64": pa.array(whole, "uint64"),
        "float16": pa.array([n and n / 4 for n in small]).cast("float16"),
        **{kind: pa.array(reals, kind) for kind in ("float32", "float64")},
        "decimal": pa.array(exact, pa.decimal128(38, 6)),
        "date": pa.array(days),
        **{unit: pa.array(days).cast(pa.timestamp(unit)) for unit in ("s", "ms", "us")},
        "ns": pa.array(small, pa.timestamp("ns", "UTC")),
        **{kind: pa.array(texts).cast(kind) for kind in ("string", "large_string", "binary")},
        "dictionary": pa.array(texts).dictionary_encode(),
        "fixed": pa.array(
            [None if n is None else bytes([n % 256, 7]) for n in small], pa.binary(2)
        ),
        "null": pa.nulls(len(small)),
    }
    pq.write_table(pa.table(columns | {"id": range(len(small))}), FOLDER / "keys.parquet", 30)
    data = st.open(FOLDER / "keys.parquet", columns=["id"], cache_dir=FOLDER)
    return {
        name: [part[:]["id"].tolist() for part in data.split([1 / 8] * 8, name, 3)]
        for name in columns
    }


(FOLDER / "cases.json").write_text(json.dumps({"appended": appended(), "keys": keys()}))
