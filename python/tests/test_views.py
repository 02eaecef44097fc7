"""Filters and splits, and any views of views, against the same done on lists of rows."""

import datetime
import decimal
import itertools
import json
import operator
import pickle
import random

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest
import snapshots
import spark_tensor as st
from helpers import refused
from parquet_tables import write_delta_log, write_parquet
from spark_tensor._load import _cores
from spark_tensor._storage._parquet._row_groups import RowGroups
from spark_tensor._tensor import _cells

ID, DAY, USER = map(pc.field, ("id", "day", "user"))


def ids(data):
    return data[:]["id"].tolist()


def epoch(data, ranks=1, state=None, **options):
    """Returns each step's ids, of all ranks together."""
    found = []
    for rank in range(ranks):
        with data.loader(
            rank=rank, world_size=ranks, use_torch=False, resume=state, **options
        ) as own:
            found.append([batch["id"].tolist() for batch in own])
    return [list(itertools.chain(*step)) for step in zip(*found, strict=True)]


def state_after(data, steps, ranks=1, **options):
    with data.loader(rank=0, world_size=ranks, use_torch=False, **options) as loader:
        assert len(list(itertools.islice(loader, steps))) == steps
        return loader.state_dict()


@pytest.fixture
def trips(tmp_path):
    """Four days of 250 rows, in row groups of 50."""
    for day in range(4):
        own = np.arange(250 * day, 250 * day + 250)
        columns = {"id": own, "user": [f"u{n % 97}" for n in own], "fare": own / 10}
        write_parquet(tmp_path / f"trips/day={day}/a.parquet", columns, row_group_size=50)
    return tmp_path / "trips"


@pytest.fixture
def fetched(monkeypatch):
    names, fetch = [], RowGroups.fetch
    monkeypatch.setattr(RowGroups, "fetch", lambda s, i: names.append(s.name(i)) or fetch(s, i))
    return names


@pytest.mark.parametrize(
    "given",
    [
        (DAY >= 2) & (pc.field("fare") < 60),
        (DAY == 0) | (USER == "u5"),
        pc.utf8_upper(USER).isin(["U1", "U96"]),
        ~(ID < 995),
        ID < 0,
        pc.scalar(True),
        [("day", "in", [1, 3]), ("id", "!=", 300)],
        [[("day", "=", 0), ("id", ">", 240)], [("user", "not in", ["u1"]), ("id", ">=", 900)]],
    ],
    ids=str,
)
def test_a_filter_keeps_what_pyarrow_keeps_and_needs_no_loaded_column(trips, given):
    wanted = pq.read_table(trips, filters=given)["id"].to_pylist()
    data = st.open(trips, columns=["id"], filter=given)
    assert (len(data), data.columns, ids(data)) == (len(wanted), ["id"], wanted)
    assert sorted(itertools.chain(*epoch(data, shuffle_seed=1, batch_size=32))) == wanted
    assert ids(pickle.loads(pickle.dumps(data))) == wanted


@pytest.mark.parametrize(
    "given", [DAY == 2, (DAY == 2) & (ID >= 0), [("DAY", "in", [2, 7])]], ids=str
)
def test_a_filter_on_partitions_reads_no_other_file(trips, given):
    for day in (0, 1, 3):
        (trips / f"day={day}/a.parquet").write_bytes(b"PAR1, and then damage")
    assert ids(st.open(trips, filter=given)) == list(range(500, 750))
    with refused("day=0/a.parquet"):
        st.open(trips)


def test_partitions_and_statistics_rule_blocks_out_before_any_is_read(trips, fetched, tmp_path):
    assert len(st.open(trips, filter=DAY > 1, cache_dir=tmp_path)) == 500
    assert fetched == []
    assert len(st.open(trips, filter=(ID >= 310) & (ID < 320), cache_dir=tmp_path)) == 10
    assert fetched == ["Row group 1 of day=1/a.parquet"]


def test_a_decoded_block_serves_every_view_of_it(trips, fetched, tmp_path):
    for part in st.open(trips, cache_dir=tmp_path).split([0.5, 0.5]):
        epoch(part.sequences(3))
    epoch(st.open(trips, filter=DAY < 3, cache_dir=tmp_path))
    assert len(fetched) == len(set(fetched)) == 20


def test_statistics_never_rule_out_a_row_that_passes(tmp_path):
    draw, start = random.Random(1), datetime.datetime(2024, 1, 1, tzinfo=datetime.timezone.utc)
    makers = {
        "n": lambda n: n,
        "big": lambda n: 2**63 - 4 + n,
        "real": lambda n: float("nan") if n == 4 else float(n),
        "text": lambda n: "aé€😀z"[n % 5] * (1 + n // 5),
        "time": lambda n: start + datetime.timedelta(n),
    }
    # Runs of three make row groups that are all null, of one value, or mixed.
    values = [draw.choice([None, base, base, base + 1]) for base in range(2, 7) for _ in range(9)]
    columns = {
        name: [None if n is None else make(n) for n in values] for name, make in makers.items()
    }
    table = pa.table(columns | {"big": pa.array(columns["big"], pa.uint64()), "id": range(45)})
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=3)

    def drawn(depth):
        if depth:
            left, right = drawn(depth - 1), drawn(draw.randrange(depth))
            return draw.choice([left & right, left | right, ~left, left.is_null()])
        name = draw.choice(list(makers))
        field, kind = pc.field(name), table[name].type
        value = pa.scalar(makers[name](draw.randrange(1, 9)), kind)
        tests = [field == value, field != value, field < value, field >= value, field.is_null()]
        return draw.choice([*tests, field.isin(pa.array([value, None], kind))])

    for _ in range(40):
        given = drawn(draw.randrange(3))
        data = st.open(tmp_path / "a.parquet", columns=["id"], filter=given)
        assert ids(data) == table.filter(given)["id"].to_pylist(), given


def test_a_filter_reaches_nested_fields_dates_missing_columns_and_null_tensors(tmp_path):
    rows = {"id": [0, 1, 2], "s": [{"a": 1}, None, {"a": 3}]}
    write_parquet(tmp_path / "t/on=2024-01-01/a.parquet", rows)
    write_parquet(tmp_path / "t/on=2024-01-02/a.parquet", {"id": [3, 4], "w": [1, None]})

    def kept(given):
        return ids(st.open(tmp_path / "t", columns=["id"], filter=given))

    assert kept(pc.field("s", "a") > 1) == [2]
    assert kept([("on", ">", "2024-01-01")]) == [3, 4]
    assert kept(pc.field("w").is_null()) == [0, 1, 2, 4]
    assert kept((pc.field("on") == datetime.date(2024, 1, 1)) & pc.field("w").is_null()) == [
        0,
        1,
        2,
    ]
    golden = st.open(snapshots.GOLDEN / "types", columns=["bag"], filter=pc.field("bag").is_valid())
    assert [row["bag"].tolist() for row in golden] == [[1, 2], [], [2**53 + 1]]


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("day > 2", "Give a PyArrow expression"),
        ([], "Give a PyArrow expression"),
        (("day", ">", 2), "Give a PyArrow expression"),
        (pc.field("dya") > 2, 'no column "dya"'),
        ([("dya", ">", 2)], 'no column "dya"'),
        ([("day", "~", 2)], "not a valid operator"),
        ([("user", "in", "u1")], "Give a list of values"),
        ([("user", "=", None)], "is_null"),
        ([("fare", "!=", np.nan)], "nan_is_null"),
        (operator.ne(USER, None), "is_valid"),
        ([("id", "in", 3)], "Give a list of values"),
        (USER > 2, '"user" is string'),
        (ID + 1, "gives int64"),
        (pc.field(0) > 1, "Name each column"),
    ],
    ids=str,
)
def test_a_wrong_filter_is_refused(trips, given, message):
    with refused(message):
        st.open(trips, filter=given)


def test_a_split_is_disjoint_complete_exact_and_seeded(trips):
    parts = [ids(part) for part in st.open(trips).split([0.7, 0.2, 0, 0.1], seed=4)]
    assert list(map(len, parts)) == [700, 200, 0, 100]
    assert sorted(itertools.chain(*parts)) == list(range(1000))
    assert ids(st.open(trips, columns=["id"]).split([0.7, 0.2, 0, 0.1], seed=4)[3]) == parts[3]
    assert ids(st.open(trips).split([0.7, 0.2, 0, 0.1], seed=5)[3]) != parts[3]
    # No block repeats another's pattern.
    assert len({tuple(n % 50 for n in parts[3][at : at + 5]) for at in range(0, 100, 5)}) == 20
    later = st.open(trips, filter=ID >= 333).split([0.7, 0.2, 0, 0.1], seed=4)[3]
    assert ids(later) == [n for n in parts[3] if n >= 333]


def test_blocks_of_one_row_are_split_by_the_fractions(tmp_path):
    valid = st.open(snapshots.write(tmp_path, [1] * 300)).split([0.9, 0.1])[1]
    assert 15 < len(valid) < 45


@pytest.mark.parametrize("by", [None, "user"])
def test_rows_keep_their_parts_as_the_table_grows(trips, by):
    before = [set(ids(part)) for part in st.open(trips).split([0.8, 0.2], by=by)]
    more = {
        "id": range(1000, 1500),
        "user": [f"u{n % 150}" for n in range(500)],
        "fare": [0.0] * 500,
    }
    write_parquet(trips / "day=0/0.parquet", more)
    parts = st.open(trips).split([0.8, 0.2], by=by)
    assert [{n for n in ids(part) if n < 1000} for part in parts] == before
    train, valid = (set(part[:]["user"]) for part in parts)
    assert by is None or (not train & valid and 15 < len(valid) < 45)


@pytest.mark.parametrize("by", [None, "user", ["user", "day"]])
def test_a_part_splits_again_with_the_same_seed(trips, by):
    rest, _ = st.open(trips).split([0.5, 0.5], by=by)
    first, second = rest.split([0.5, 0.5], by=by)
    assert sorted(ids(first) + ids(second)) == ids(rest)
    assert 0.3 < len(first) / len(rest) < 0.7


def test_a_group_keeps_its_part_in_a_wider_type_and_nulls_are_one_group(tmp_path):
    keys = [*range(-40, 40), None, None, None]
    days = [None if n is None else datetime.date(2024, 3, 1) + datetime.timedelta(n) for n in keys]
    large = pa.array([None if n is None else 2**63 + n for n in keys], pa.uint64())
    alike = [
        [large, large.cast(pa.decimal128(20))],
        [
            pa.array(keys, kind)
            for kind in (pa.int8(), pa.int64(), pa.float32(), pa.decimal128(38, 2))
        ],
        [
            pa.array(days).cast(kind)
            for kind in (pa.date32(), pa.timestamp("ms"), pa.timestamp("ns"))
        ],
        [pa.array(keys).cast(pa.string()).cast(kind) for kind in (pa.string(), pa.large_binary())],
        [
            pa.array([n and decimal.Decimal(n) / 8 for n in keys], pa.decimal128(20, scale))
            for scale in (3, 6)
        ],
    ]
    for number, arrays in enumerate(alike):
        path = tmp_path / f"{number}.parquet"
        write_parquet(path, {"id": range(83)} | {f"k{i}": each for i, each in enumerate(arrays)})
        data = st.open(path, columns=["id"])
        first, *others = (ids(data.split([0.5, 0.5], by=f"k{i}")[0]) for i in range(len(arrays)))
        assert others == [first] * len(others)
        assert 25 < len(first) < 60
        assert len({80, 81, 82} & set(first)) in (0, 3)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.8, 0.1],), "add up to 1"),
        (([90, 10],), "add up to 1"),
        ((0.1,), "add up to 1"),
        (([float("nan"), 1],), "add up to 1"),
        (([0.5, 0.5], "nobody"), 'no column "nobody"'),
        (([0.5, 0.5], []), "names no column"),
        (([0.5, 0.5], "x"), "holds tensors"),
        (([0.5, 0.5], None, 0.5), "seed"),
    ],
    ids=str,
)
def test_a_wrong_split_is_refused(tmp_path, arguments, message):
    with refused(message):
        st.open(snapshots.write(tmp_path, [4])).split(*arguments)


def test_a_state_of_another_view_is_refused(trips):
    data = st.open(trips)
    views = [data, st.open(trips, filter=ID >= 0), st.open(trips, filter=DAY == 1)]
    # These differ only in what PyArrow leaves out of an expression's text.
    views += [st.open(trips, filter=ID.isin([*range(50), n, *range(950, 1000)])) for n in (60, 61)]
    views += [*data.split([0.5, 0.5]), data.split([0.5, 0.5], seed=1)[0]]
    views += [data.split([0.5, 0.5], by="user")[0], data.sequences(2), data.sequences(2, stride=2)]
    states = [state_after(view, 1, batch_size=4) for view in views]
    for (i, view), (j, state) in itertools.product(enumerate(views), enumerate(states)):
        if i == j:
            assert len(epoch(view, state=state, batch_size=1000)[0]) == len(view) - 4
        else:
            with refused("made on other data"):
                view.loader(resume=state)


def random_table(folder, draw):
    """Returns its rows as (id, user). A user's rows are together, and cross blocks and files."""
    users = [user for user in range(draw.randint(10, 16)) for _ in range(draw.randint(1, 40))]
    table = pa.table({"id": range(len(users)), "user": users, "w": [1 + n % 3 for n in users]})
    cuts = sorted({0, len(users), *draw.sample(range(len(users)), 3)})
    for start, end in itertools.pairwise(cuts):
        size = draw.choice([4, 20, 50])
        write_parquet(folder / f"{start:04}.parquet", table[start:end], row_group_size=size)
    if draw.random() < 0.5:
        write_delta_log(folder, [{"name": name, "type": "long"} for name in table.column_names])
    return list(enumerate(users))


@pytest.mark.parametrize("seed", range(12))
def test_random_views_give_their_rows_through_resumes_on_other_numbers_of_ranks(tmp_path, seed):
    draw = random.Random(seed)
    rows = random_table(tmp_path / "t", draw)
    kept = {n for n, _ in rows if draw.random() < 0.8 or n // 40 % 3 == 0}
    data = st.open(tmp_path / "t", filter=ID.isin(list(kept)) if seed % 4 else None)
    rows = [row for row in rows if row[0] in kept or not seed % 4]
    if seed % 3:
        parts = data.split([0.3, 0.7], by="user" if seed % 3 == 1 else None, seed=seed)
        data, others = parts[1], set(ids(parts[0]))
        rows = [row for row in rows if row[0] not in others]
    wanted = [n for n, _ in rows]
    if seed // 2 % 2:
        length, stride, by = draw.randint(1, 12), draw.randint(1, 3), draw.choice([None, "user"])
        series = [[n for n, _ in own] for _, own in itertools.groupby(rows, lambda r: by and r[1])]
        wanted = [s[i : i + length] for s in series for i in range(0, len(s) - length + 1, stride)]
        data = data.sequences(length, by=by, stride=stride, sorted_by="id")
    data = pickle.loads(pickle.dumps(data))
    chosen = draw.choices(range(len(wanted)), k=20)
    assert ids(data) == wanted
    assert data[chosen]["id"].tolist() == [wanted[i] for i in chosen]
    assert data[-1]["id"].tolist() == wanted[-1]
    assert list(itertools.chain(*epoch(data, batch_size=7, window_bytes=900))) == wanted

    options = {"shuffle_seed": seed, "window_bytes": draw.choice([700, 3000, 1 << 30])}
    options |= {"span_blocks": draw.choice([1, 5, 640]), "lanes": draw.randint(1, 3)}
    before, after = draw.sample([1, 2, 3], 2)
    for loadable in (data, data.weighted("w"), st.mix([data, data], until="all")):
        whole = epoch(loadable, before, batch_size=3, **options)
        state = state_after(loadable, 2, before, batch_size=3, **options)
        rest = epoch(loadable, after, state, batch_size=11, **options)
        seen = sorted(itertools.chain(*whole))
        assert sorted(itertools.chain(*whole[:2], *rest)) == seen
        assert seen == wanted if loadable is data else all(each in wanted for each in seen)


def test_weights_are_those_of_the_rows_that_a_view_keeps(tmp_path):
    table = {"id": range(900), "label": [None, 0, 0, 0, 0, 1] * 150}
    write_parquet(tmp_path / "a.parquet", table, row_group_size=100)
    data = st.open(tmp_path / "a.parquet", filter=pc.field("label").is_valid())
    drawn = np.array(list(itertools.chain(*epoch(data.balanced("label"), shuffle_seed=1))))
    assert (len(drawn), (drawn % 6 == 0).sum()) == (750, 0)
    assert 340 < (drawn % 6 == 5).sum() < 410
    with refused("Add it to columns"):
        st.open(tmp_path / "a.parquet", columns=["id"]).balanced("label")


def test_the_cache_needs_room_only_for_the_blocks_of_the_view(trips, tmp_path):
    options = {"cache_dir": tmp_path / "cache", "cache_bytes": 20_000}
    with refused("Give cache_bytes"):
        st.open(trips, **options).loader(shuffle_seed=1)
    assert len(epoch(st.open(trips, filter=ID < 60, **options), shuffle_seed=1)[0]) == 60


@pytest.mark.parametrize(
    ("spelling", "declared", "new"),
    [
        ("{:02}", None, "unknown"),
        ("{}", None, "07"),
        ("{}.25", None, "unknown"),
        ("2024-01-{:02}", None, "2024-02-30"),
        ("2024-01-01 10%3A00%3A{:02}", pa.timestamp("us", "UTC"), "never"),
        ("{}.1", pa.decimal128(3, 1), "0.125"),
    ],
)
def test_a_new_folder_moves_no_group_to_another_part(tmp_path, spelling, declared, new):
    def put(number, text):
        own = {} if declared is None else {"k": pa.nulls(1, declared)}
        write_parquet(tmp_path / f"t/k={text}/a.parquet", {"id": [number], **own})

    def parts():
        data = st.open(tmp_path / "t", columns=["id"])
        return [ids(each) for each in data.split([0.25] * 4, by="k")]

    for number in range(1, 13):
        put(number, spelling.format(number))
    put(13, "__HIVE_DEFAULT_PARTITION__")
    before = parts()
    put(0, new)
    assert [[each for each in part if each] for part in parts()] == before


def test_a_split_s_state_resumes_after_a_new_folder_has_changed_the_guessed_type(tmp_path):
    options = {"batch_size": 2, "shuffle_seed": 1}

    def put(number, text):
        write_parquet(tmp_path / f"t/k={text}/a.parquet", {"id": [2 * number, 2 * number + 1]})

    def part():
        return st.open(tmp_path / "t", columns=["id"]).split([0.5, 0.5], by="k")[0]

    for number in range(1, 13):
        put(number, number)
    numbers, state = epoch(part(), **options), state_after(part(), 1, **options)
    put(0, "unknown")
    assert epoch(part(), 1, state, **options) == numbers[1:]
    mixed, state = epoch(part(), **options), state_after(part(), 1, **options)
    assert epoch(part(), 1, state, **options) == mixed[1:]


@pytest.mark.parametrize(
    ("test", "value", "expected"),
    [
        ("==", "2024-06-01T10:00", [1]),
        ("<=", "2024-06-01 10:00", [0, 1]),
        (">", "2024-06-01", [1, 2, 3]),
        ("<", "2024-06-01T10:00:00", [0]),
        ("<=", datetime.date(2024, 6, 1), [0]),
        ("==", datetime.datetime(2024, 6, 1, 10, 0, 0, 500_000), [2]),
        ("==", "2024-06-01T08:00Z", [1]),
        ("!=", "2024-06-01", [1, 2, 3]),
        ("in", ["2024-06-01", "later"], [0, 3]),
        ("not in", ["2024-06-01"], [1, 2, 3, 4]),
        (">", "2024-06", [0, 1, 2, 3]),
        ("==", "2023-01-01", []),
    ],
)
def test_tuples_compare_folders_of_times_as_times(tmp_path, test, value, expected):
    texts = [f"2024-06-01 {time}" for time in ("00%3A00%3A00", "10%3A00%3A00", "10%3A00%3A00.5")]
    for number, text in enumerate([*texts, "later", "__HIVE_DEFAULT_PARTITION__"]):
        write_parquet(tmp_path / f"t/time={text}/a.parquet", {"id": [number]})
    given = [("TIME", test, value)]
    data = st.open(tmp_path / "t", filter=given, partition_time_zone="Europe/Paris")
    assert sorted(ids(pickle.loads(pickle.dumps(data)))) == expected


@pytest.mark.parametrize("group_rows", [2, 5])
def test_nulls_before_the_first_tensor_take_its_form(tmp_path, group_rows):
    cells = [pa.nulls(4, pa.binary()), _cells.encode_stacked(np.ones((2, 3), "f2"))]
    field = {"name": "x", "type": {"type": "udt", "class": "io.sparktensor.udt.TensorUDT"}}
    notes = {"org.apache.spark.sql.parquet.row.metadata": json.dumps({"fields": [field]})}
    table = pa.table({"x": pa.concat_arrays(cells), "id": range(6)}, metadata=notes)
    pq.write_table(table, tmp_path / "a.parquet", row_group_size=group_rows)
    data = st.open(tmp_path / "a.parquet")
    assert data[0] == {"x": None, "id": 0}
    for loadable in (data, st.mix([data, data])):
        with loadable.loader(batch_size=2, fill={"x": 7}, use_torch=False) as loader:
            first = next(iter(loader))["x"].values
        assert first.dtype == "f2" and first.tolist() == [[7] * 3] * 2
    pq.write_table(table[:4], tmp_path / "b.parquet")
    with refused('"x"', "dtype is unknown"):
        st.open(tmp_path / "b.parquet")[0]


def test_a_rank_decodes_on_its_share_of_the_cores(trips, monkeypatch):
    monkeypatch.setattr(_cores, "_allowed", lambda _: set(range(12)))
    monkeypatch.setattr(_cores, "_quota", lambda: 12)
    data = st.open(trips)
    assert data._shardable().fetchers == 12
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "4")
    assert data._shardable().fetchers == 3
