"""Datasets that are batched by an element budget."""

import itertools
import json
import random
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
import snapshots
import spark_tensor as st
from conftest import ROOT
from helpers import refused
from parquet_tables import write_parquet
from spark_tensor._load import _row_buckets
from spark_tensor._order._batching import ElementBudget
from spark_tensor._order._budget_plan import BudgetPlan
from spark_tensor._order._budget_schedule import BudgetSchedule
from spark_tensor._order._epoch_order import OrderSettings
from spark_tensor._storage._parquet._row_groups import RowGroups

pytestmark = pytest.mark.filterwarnings("ignore:An epoch has")
BUDGET = {"element_budget": ("tokens", 48), "pad": {"tokens": -1}}
GOLDEN = ROOT / "integration-tests/src/test/budgets"


def slow(*names):
    return [pytest.param(name, marks=pytest.mark.deployed) for name in names]


def length_of(row):
    return row * row % 97 * (row % 7) // 25


def table(folder, rows, first=0, name="a.parquet", group=25):
    """Row i has the id i, and `length_of(i)` tokens that are all i."""
    ids = range(first, first + rows)
    tokens = pa.array([[i] * length_of(i) for i in ids], pa.list_(pa.int64()))
    columns = {"id": ids, "tokens": tokens, "weight": [1.0 + i % 3 for i in ids]}
    write_parquet(folder / name, columns, row_group_size=group)
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return table(tmp_path_factory.mktemp("budget"), 300)


def run(data, ranks=1, epoch=None, **options):
    """Returns each step's batches of ids by rank, without filler, and the state after each step."""
    found, states = [], []
    for rank in range(ranks):
        given = BUDGET | options
        with data.loader(rank=rank, world_size=ranks, use_torch=False, **given) as loader:
            if epoch is not None:
                loader.set_epoch(epoch)
            steps, own, after = len(loader), [], []
            for batch in loader:
                ids, (tokens, mask) = batch["id"], batch["tokens"]
                assert len(ids) and tokens.size <= given["element_budget"][1]
                assert (mask.sum(-1) == length_of(ids)).all()
                assert (tokens == np.where(mask, ids[..., None], -1)).all()
                firsts = ids.reshape(len(ids), -1)[:, 0]
                own.append(firsts[batch.get("real", slice(None))].tolist())
                after.append(loader.state_dict())
        assert "resume" in options or len(own) == steps
        assert not states or after == states
        found.append(own)
        states = after
    return [list(step) for step in zip(*found, strict=True)], states


def rows_of(steps):
    return sorted(row for step in steps for batch in step for row in batch)


def buckets_of(rows, budget=48, bounds=()):
    return ElementBudget("", budget, bounds).buckets(length_of(np.array(rows))).tolist()


def parts_of(plan, consumed, lanes, ranks, uneven):
    """Returns each step's rows by rank, as pairs of a pool and a place, and the rows consumed."""
    schedule = BudgetSchedule(plan, consumed, lanes, ranks, uneven)
    steps = list(zip(*map(schedule.steps, range(ranks)), strict=True))
    assert len(steps) == schedule.count
    assert all(len(each.part.rows) for step in steps for each in step)
    rows = [
        [[(s.part.pool, row) for row in s.part.rows if not s.is_filler] for s in step]
        for step in steps
    ]
    return rows, [step[0].consumed for step in steps]


@pytest.mark.parametrize("seed", range(24))
def test_any_schedule_has_each_row_once_and_resumes_from_every_step(seed):
    draw = random.Random(seed)
    sizes = np.array([draw.randint(2, 9), draw.randint(2, 4), 1])
    rows = np.array([[draw.randint(0, 5 * size) for size in sizes] for _ in range(1 + seed % 3)])
    rows[0, 0] += 20
    lanes, ranks, uneven = draw.randint(1, 4), draw.randint(1, 4), draw.choice(["shrink", "fill"])
    plan = BudgetPlan(rows, sizes, False, 3, OrderSettings(True, seed, 1, 1), 0)
    every = [(pool, row) for pool, own in enumerate(rows) for row in range(own.sum())]
    steps, consumed = parts_of(plan, 0, lanes, ranks, uneven)
    assert rows_of(steps) == every
    for batch in filter(None, itertools.chain(*steps)):
        (bucket,) = {rows[pool].cumsum().searchsorted(row, "right") for pool, row in batch}
        assert len(batch) <= sizes[bucket]
    for done, count in enumerate(consumed, 1):
        assert count == len(rows_of(steps[:done]))
        assert parts_of(plan, count, lanes, ranks, uneven) == (steps[done:], consumed[done:])
        others = draw.randint(1, 5)
        assert rows_of(parts_of(plan, count, lanes, others, "fill")[0]) == rows_of(steps[done:])
        rest, _ = parts_of(plan, count, lanes, others, "shrink")
        # Rows come again only where too few are left to give each rank one in each step.
        assert set(rows_of(rest)) >= set(rows_of(steps[done:]))
        assert len(rows_of(rest)) == max(plan.rows - count, len(rest) * others)


@pytest.mark.parametrize("drop_last", [False, True])
def test_the_count_is_the_same_however_rows_fall_into_pools(drop_last):
    draw, sizes, totals = np.random.default_rng(1), np.array([50, 7, 2, 1]), [3, 200, 41, 9]
    counts = set()
    for pools in draw.integers(1, 6, 200):
        rows = np.array([draw.multinomial(n, draw.dirichlet([0.3] * pools)) for n in totals]).T
        plan = BudgetPlan(rows, sizes, drop_last, 5, OrderSettings(True, 0, 1, 1), 0)
        counts.add(len(parts_of(plan, 0, 1, 1, "drop")[0]))
    assert counts == {52 if drop_last else 67}


def test_a_machine_takes_its_batches_from_its_own_lane():
    plan = BudgetPlan(
        np.full((8, 2), 40), np.array([5, 2]), False, None, OrderSettings(1, 0, 1, 1), 0
    )
    for consumed, rank in itertools.product([0, 7, 100], range(8)):
        steps = BudgetSchedule(plan, consumed, 4, 8, "shrink").steps(rank)
        assert {step.part.pool // 2 for step in steps if step.is_whole} == {rank // 2}


def views(folder):
    data = st.open(folder)
    return {
        "plain": data,
        "filter": st.open(folder, filter=pc.bit_wise_and(pc.field("id"), 3) != 0),
        "split": data.split([0.7, 0.3], seed=1)[0],
        "sequences": data.split([0.5, 0.5])[0].sequences(2, stride=2),
    }


@pytest.mark.parametrize("view", ["sequences", *slow("plain", "filter", "split")])
@pytest.mark.parametrize(
    ("ranks", "options"),
    [
        (1, {}),
        (3, {"shuffle_seed": 1, "window_bytes": 6000, "lanes": 2}),
        (2, {"shuffle_seed": 2, "window_bytes": 4000, "span_blocks": 1, "fill_uneven": "real"}),
    ],
)
def test_a_view_gives_each_row_once_in_equal_steps_and_resumes(folder, view, ranks, options):
    data = views(folder)[view]
    ids = data.take(slice(None), ragged=["tokens"])["id"]
    steps, states = run(data, ranks, **options)
    assert rows_of(steps) == ids.reshape(len(data), -1)[:, 0].tolist()
    later, _ = run(data, ranks, epoch=1, **options)
    assert len(later) == len(steps) and rows_of(later) == rows_of(steps)
    assert (later != steps) == ("shuffle_seed" in options)
    for done in (len(steps) // 2, len(steps) - 1):
        given = options | {"resume": states[done - 1]}
        assert run(data, ranks, **given) == (steps[done:], states[done:])
        other, _ = run(data, 4, **given | {"fill_uneven": "real"})
        assert rows_of(other) == rows_of(steps[done:])
    assert run(data, ranks, **options, resume=states[-1])[0] == later


def test_in_one_window_the_batches_are_those_of_a_data_frame(folder):
    data, options = st.open(folder), {"element_budget": ("TOKENS", 48, [10, 3]), "batch_size": 12}
    rows = Counter(buckets_of(range(300), bounds=[3, 10]))
    sizes = {longest: min(12, 48 // longest) for longest in rows}
    full = Counter({(top, sizes[top]): n // sizes[top] for top, n in rows.items()})
    short = Counter((top, n % sizes[top]) for top, n in rows.items() if n % sizes[top])
    for drop_last, expected in [(False, full + short), (True, +full)]:
        steps, _ = run(data, shuffle_seed=3, drop_last=drop_last, **options)
        found = [(*set(buckets_of(batch, bounds=[3, 10])), len(batch)) for (batch,) in steps]
        assert Counter(found) == expected


def test_dropping_leaves_out_whole_batches_and_counts_their_rows(folder):
    data, options = st.open(folder), {"shuffle_seed": 1, "window_bytes": 8000}
    batches = [batch for (batch,) in run(data, **options)[0]]
    steps, states = run(data, 5, drop_uneven=True, **options)
    assert list(itertools.chain(*steps)) == batches[: len(batches) // 5 * 5] != batches
    assert states[-1]["rows"] == 300
    lengths = set()
    for epoch in range(3):
        steps, _ = run(data, 2, epoch, drop_last=True, **options)
        assert all(len(b) == 48 // buckets_of(b)[0] for step in steps for b in step)
        assert len(set(rows_of(steps))) == len(rows_of(steps))
        lengths.add(len(steps))
    assert len(lengths) == 1
    with data.loader(use_torch=False, drop_last=True, **BUDGET) as loader:
        taken = sum(len(batch["id"]) for batch in loader)
        assert 0 < loader.stats().dropped_rows == 300 - taken


def test_a_tensor_parallel_group_shares_its_batches(folder):
    pairs, _ = run(st.open(folder), 2, shuffle_seed=1)
    fours, _ = run(st.open(folder), 4, shuffle_seed=1, tensor_parallel=2)
    assert fours == [[a, a, b, b] for a, b in pairs]


def recipes(other):
    large, small = st.open(table(other / "a", 120)), st.open(table(other / "b", 30, 1000))
    return {
        "first": st.mix([large, small], [3, 1]),
        "all": st.mix([large, small], [1, 1], until="all"),
        "weighted": large.weighted("weight"),
        "nested": st.mix([large.split([0.5, 0.5])[0].weighted("weight"), small], until=133),
    }


@pytest.mark.parametrize("name", ["nested", *slow("first", "all", "weighted")])
def test_a_recipe_gives_the_rows_that_it_gives_with_no_budget(tmp_path, name):
    recipe, options = recipes(tmp_path)[name], {"shuffle_seed": 4, "window_bytes": 9000}
    with recipe.loader(use_torch=False, ragged=["tokens"], **options) as plain:
        expected = [sorted(i for batch in plain for i in batch["id"].tolist()) for _ in range(3)]
    for epoch in (0, 2):
        steps, states = run(recipe, 2, epoch, lanes=2, **options)
        assert rows_of(steps) == expected[epoch]
        assert all(len(set(buckets_of(batch))) == 1 for step in steps for batch in step)
    assert run(recipe, 2, resume=states[4], **options) == (steps[5:], states[5:])
    assert rows_of(run(recipe, 3, resume=states[4], **options)[0]) == rows_of(steps[5:])


def test_a_batch_of_a_mix_has_all_sources_and_len_is_that_of_the_epoch(folder, tmp_path):
    mix = st.mix(
        [st.open(folder), st.open(table(tmp_path, 300, 1000))], until=200, source_column="s"
    )
    with mix.loader(use_torch=False, shuffle_seed=1, **BUDGET) as loader:
        lengths = []
        for _ in range(4):
            lengths.append(len(loader))
            batches = [(batch["id"], batch["s"], len(loader)) for batch in loader]
            assert [steps for _, _, steps in batches] == [lengths[-1]] * lengths[-1]
            assert all((source == ids // 1000).all() for ids, source, _ in batches)
            assert all(0 < source.mean() < 1 for _, source, _ in batches if len(source) > 15)
    assert len(set(lengths)) > 1


def test_a_state_from_before_an_append_ends_its_epoch_on_the_old_rows(tmp_path):
    steps, states = run(st.open(table(tmp_path, 100)), shuffle_seed=1)
    grown = st.open(table(tmp_path, 50, 100, "b.parquet"))
    assert run(grown, shuffle_seed=1, resume=states[3])[0] == steps[4:]
    assert rows_of(run(grown, epoch=1, shuffle_seed=1, resume=states[3])[0]) == list(range(150))


def test_a_state_of_other_batches_is_refused(folder):
    data = st.open(folder)
    state = run(data)[1][2]
    for options, words in [
        ({"element_budget": None}, "was 48 of tokens in buckets [] and is now none"),
        ({"element_budget": ("tokens", 48, [9])}, "is now 48 of tokens in buckets [9]"),
        ({"batch_size": 4}, "batch_size was none and is now 4"),
        ({"drop_last": True}, "drop_last was false"),
        ({"window_bytes": 999}, "window was"),
    ]:
        with refused(words):
            data.loader(resume=state, **BUDGET | options)
    plain = data.loader().state_dict()
    assert "element_budget" not in plain["options"]
    with refused("element_budget was none"):
        data.loader(resume=plain, **BUDGET)


def test_what_cannot_be_batched_is_refused_before_the_first_batch(folder, tmp_path):
    data = st.open(folder)
    with refused('A row of column "tokens" has 2', "over the budget of 19"):
        data.loader(element_budget=("tokens", 19))
    short = [i for i in range(300) if length_of(i) < 20]
    kept = st.open(folder, filter=pc.field("id").isin(short))
    assert rows_of(run(kept, element_budget=("tokens", 19))[0]) == short
    with refused("A padded sequence", "over the budget of 48"):
        data.sequences(3).loader(**BUDGET)
    with refused("tokenz"):
        data.loader(element_budget=("tokenz", 48))
    write_parquet(tmp_path / "a.parquet", {"text": ["a"], "tokens": [[1]]})
    with refused('"text" has no elements'):
        st.open(tmp_path).loader(element_budget=("text", 48))
    with refused("2 workers cannot each take 1 steps from 1 rows"):
        st.open(tmp_path).loader(rank=0, world_size=2, **BUDGET)
    assert run(st.open(folder, filter=pc.field("id") < 0), 2, shuffle_seed=1) == ([], [])


def test_elements_are_counted_through_nested_lists_and_a_null_has_none(tmp_path):
    cells = [[[1, 2], [3, 4]], None, [[1]], [[1, None, 3, 4]], [], [[1, 2, 3]]]
    pairs = pa.array([[[1, 2]] * n for n in (2, 0, 0, 2, 0, 1)], pa.list_(pa.list_(pa.int8(), 2)))
    write_parquet(tmp_path / "a.parquet", {"id": range(6), "x": cells, "pairs": pairs})
    for column in ("x", "pairs"):
        loader = st.open(tmp_path).loader(
            element_budget=(column, 8), use_torch=False, batch_format="pyarrow"
        )
        assert sorted(batch["id"].to_pylist() for batch in loader) == [[0, 3], [1, 2, 4], [5]]


def test_a_fixed_shape_is_not_read_to_be_measured(tmp_path):
    data = st.open(snapshots.write(tmp_path, [5, 6]))
    (tmp_path / "_blocks/001.arrow").unlink()
    assert len(data.loader(element_budget=("x", 4 * snapshots.WIDTH))) == 3


@pytest.mark.parametrize("in_place", [True, False])
def test_a_stored_snapshot_s_tensors_are_measured_wherever_it_lies(tmp_path, in_place):
    data = st.open(snapshots.GOLDEN / "types", columns=["id", "bag", "ranks"], cache_dir=tmp_path)
    data._store.index.in_place = in_place
    for column in ("bag", "ranks"):
        rows = data.take(slice(None), per_row=["bag", "ranks"])[column]
        lengths = np.array([0 if row is None else row.size for row in rows])
        found = _row_buckets.of(data._view, ElementBudget(column, 100, range(1, 100)))
        assert (np.concatenate(found) + 1).tolist() == lengths.clip(1).tolist()
        assert len(set(lengths)) > 1


def test_blocks_are_decoded_once_and_lengths_are_kept_for_the_next_loader(tmp_path, monkeypatch):
    fetched, fetch = [], RowGroups.fetch
    monkeypatch.setattr(RowGroups, "fetch", lambda s, i: fetched.append(i) or fetch(s, i))
    lists = {"tokens": [[1] * (100 + i) for i in range(200)]}
    write_parquet(
        tmp_path / "t/a.parquet",
        lists | {"id": range(200)},
        row_group_size=50,
        use_dictionary=False,
    )
    options = {"element_budget": ("tokens", 4000), "ragged": ["tokens"], "use_torch": False}
    assert list(st.open(tmp_path / "t", cache_dir=tmp_path / "c").loader(**options))
    assert sorted(fetched) == [0, 1, 2, 3]
    assert len(
        st.open(tmp_path / "t", columns=["tokens"], cache_dir=tmp_path / "c").loader(**options)
    )
    assert len(fetched) == 4


@pytest.mark.filterwarnings("error:The cache")
def test_a_rare_bucket_holds_no_old_blocks_in_a_small_cache(tmp_path, monkeypatch):
    fetched, fetch = [], RowGroups.fetch
    monkeypatch.setattr(RowGroups, "fetch", lambda s, i: fetched.append(i) or fetch(s, i))
    tokens = [[i] * (1 if i % 50 == 0 else 200) for i in range(2000)]
    write_parquet(
        tmp_path / "t/a.parquet", {"tokens": tokens}, row_group_size=50, use_dictionary=False
    )
    data = st.open(tmp_path / "t", cache_dir=tmp_path / "c", cache_bytes=1_200_000)
    options = {"shuffle_seed": 1, "window_bytes": 330_000, "span_blocks": 1, "pad": {"tokens": 0}}
    with data.loader(element_budget=("tokens", 2000), use_torch=False, **options) as loader:
        firsts = [row for batch in loader for row in batch["tokens"].values[:, 0].tolist()]
    assert sorted(firsts) == list(range(2000))
    assert Counter(fetched) == dict.fromkeys(range(40), 2)


def golden_source(name):
    data = st.open(GOLDEN / "rows.parquet")
    large, small = data.split([0.9, 0.1], seed=1)
    return {
        "all": lambda: data,
        "split": lambda: large,
        "mix": lambda: st.mix([large.weighted("weight"), small], [2, 1], until=100),
        "whole mix": lambda: st.mix([large, small], [3, 1], until="all"),
    }[name]()


@pytest.mark.parametrize(
    "line", (GOLDEN / "orders.jsonl").read_text().splitlines(), ids=itertools.count()
)
def test_stored_states_keep_their_batches_which_java_gives_too(line):
    case = json.loads(line)
    data, options = golden_source(case["source"]), case["options"]
    steps, states = run(data, case["ranks"], case["state"]["epoch"], **options)
    assert steps == case["steps"]
    assert states[case["state"]["step"] - 1].items() >= case["state"].items()
    assert run(data, case["later ranks"], resume=case["state"], **options)[0] == case["later steps"]


def test_windows_of_few_batches_give_a_warning(folder):
    with pytest.warns(match="Raise window_bytes"):
        st.open(folder).loader(shuffle_seed=1, window_bytes=1000, **BUDGET)
