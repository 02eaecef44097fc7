"""Mixes and samples of datasets."""

import json
import pickle
import random
from collections import Counter

import datasets
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import refused
from snapshots import GOLDEN, ids_by_rank, ids_by_step, sorted_ids

SHUFFLED = {"shuffle_seed": 3, "window_bytes": 3000, "lanes": 2}


@pytest.fixture
def table(tmp_path):
    def write(first, rows, **columns):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.parquet"
        pq.write_table(pa.table({"id": np.arange(first, first + rows), **columns}), path, 37)
        return st.open(path, cache_dir=tmp_path / "cache")

    return write


def test_proportions_hold_in_each_batch_and_a_source_repeats_only_when_it_is_used_up(table):
    sources = {"big": table(0, 500), "small": table(1000, 41), "third": table(2000, 90)}
    mixed = st.mix(sources, {"small": 3, "big": 4, "third": 1}, until=333, source_column="from")
    loaders = [mixed.loader(rank=r, world_size=2, batch_size=16, **SHUFFLED) for r in range(2)]
    seen = [np.zeros(len(each), int) for each in sources.values()]
    for _ in range(5):
        for step in zip(*loaders, strict=True):
            for batch in step:
                source, row = np.divmod(batch["id"].numpy(), 1000)
                assert source.tolist() == batch["from"].tolist()
                assert len(row) < 16 or np.bincount(source).tolist() == [8, 6, 2]
                for which, number in zip(source, row, strict=True):
                    seen[which][number] += 1
            assert all(np.ptp(counts) <= 1 for counts in seen)
    assert sum(map(np.sum, seen)) == 5 * 333 and seen[0].min() == 1


def test_an_epoch_ends_where_the_user_says(table):
    sources = [table(0, 100), table(1000, 10)]
    assert sorted_ids(*ids_by_rank(st.mix(sources, until="all"), 1)) == [
        *range(100),
        *range(1000, 1010),
    ]
    assert [len(st.mix(sources, [1, 1], until=until)) for until in ("first", "all")] == [20, 199]


@pytest.mark.parametrize("lanes", [1, 3, 7])
def test_every_epoch_until_all_has_every_row(table, lanes):
    mixed = st.mix([table(0, 500), table(1000, 300), table(2000, 40)], [2, 1, 1], until="all")
    with mixed.loader(shuffle_seed=1, lanes=lanes, use_torch=False) as loader:
        epochs = [np.concatenate([batch["id"] for batch in loader]).tolist() for _ in range(4)]
        assert [(len(each), len(set(each))) for each in epochs] == [(loader.rows, 840)] * 4
    assert epochs[0] != epochs[1]


def test_sources_whose_class_names_differ_are_refused(tmp_path):
    def saved(*names):
        features = datasets.Features({"label": datasets.ClassLabel(names=list(names))})
        datasets.Dataset.from_dict({"label": [0, 1]}, features).save_to_disk(tmp_path / names[0])
        return st.open(tmp_path / names[0], cache_dir=tmp_path / "cache")

    cats, dogs = saved("cat", "dog"), saved("dog", "cat")
    assert st.mix([cats, cats.balanced("label")]).classes == {"label": ["cat", "dog"]}
    with refused('"label"', "['dog', 'cat']", "['cat', 'dog']"):
        st.mix([cats, dogs])


def test_a_recipe_resumes_under_other_workers(table):
    weighted = table(0, 300, w=np.arange(300.0)).weighted("w")
    mixed = st.mix([weighted, table(1000, 23, w=np.ones(23))], [2, 1], until=250)
    with mixed.loader(rank=0, world_size=2, batch_size=12, **SHUFFLED) as loader:
        batches = loader.epoch(3)
        state = loader.state_dict()
        whole = ids_by_step(mixed, 2, state, batch_size=12, shuffle_seed=3)
        for _ in range(4):
            next(batches)
        state = loader.state_dict()
    again = pickle.loads(pickle.dumps(mixed))
    assert ids_by_step(again, 3, state, batch_size=8, shuffle_seed=3) == whole[4:]
    with refused("other data"):
        ids_by_rank(st.mix([weighted], until=250), 1, state, shuffle_seed=3)


def test_rows_are_drawn_by_their_weights_and_classes_are_balanced(table):
    weights = np.tile([0, 1, 3, 0.5], 100)
    weights[37:111] = 0
    loader = table(0, 400, w=weights).weighted("W").loader(use_torch=False, **SHUFFLED)
    epochs = [np.concatenate([batch["id"] for batch in loader]) for _ in range(40)]
    counts = np.bincount(np.concatenate(epochs), minlength=400) / 40
    assert np.abs(counts - weights / weights.mean()).max() < 0.35 and not counts[weights == 0].any()
    assert sorted(epochs[0]) != sorted(epochs[1]) and len(epochs[0]) == 400
    data = table(0, 900, kind=["common"] * 800 + ["rare"] * 90 + ["rarest"] * 10)
    (batch,) = data.balanced("kind").loader(batch_size=900, shuffle_seed=1)
    assert all(abs(count - 300) <= 1 for count in Counter(batch["kind"]).values())


def test_a_row_that_comes_twice_is_transformed_anew(table):
    recipe = table(0, 4, w=[0, 0, 1, 0]).weighted("w")
    (batch,) = recipe.loader(transform=lambda _: {"r": random.random()}, threads=1)
    assert batch["id"].tolist() == [2] * 4 and len(set(batch["r"].tolist())) == 4


def test_workers_load_a_mix_of_a_snapshot_and_a_table(spark, table, tmp_path):
    rows = spark.range(1000, 1020).selectExpr("id", "'s' AS word")
    mixed = st.mix([st.snapshot(rows, tmp_path / "s"), table(0, 20, word=["t"] * 20)], until="all")

    def words(worker):
        return [word for batch in worker.epoch(0) for word in batch["word"]]

    found = st.run_workers(mixed, words, num_workers=2, use_torch=False)
    assert [Counter(each) for each in found] == [{"s": 10, "t": 10}] * 2


def test_what_makes_no_recipe_is_refused(table):
    data = table(0, 2, minus=[1, -1], gap=[1, None], none=[0, 0], real=[0.5, 1])
    for call, words in [
        (lambda: data.weighted("minus"), '"minus": It has the weight -1'),
        (lambda: data.weighted("gap"), "null"),
        (lambda: data.weighted("none"), "add up to 0"),
        (lambda: data.balanced("real"), "integers, strings"),
        (lambda: st.mix([data, table(0, 2)]), "Source 1 has the columns"),
        (lambda: st.mix([table(0, 1, d=["x"]), table(0, 1, d=[b"x"])]), "binary"),
        (lambda: st.mix({"a": data}, {"b": 1}), "['a']"),
        (lambda: st.mix([data, data], [1, 0]), "above 0"),
        (lambda: st.mix([st.mix([data, data])]), "is not a dataset"),
        (lambda: st.mix([data], source_column="id"), '"id" already'),
    ]:
        with refused(words):
            call()


def test_java_s_recipe_is_python_s():
    state, left = json.loads((GOLDEN / "recipe.json").read_text()).values()
    data = st.open(GOLDEN / "ids")
    mixed = st.mix([data, data.weighted("id"), data.balanced("id")], [1, 5, 0.7], until=149)
    assert ids_by_rank(mixed, 3, state, batch_size=7, shuffle_seed=5) == left


def test_a_table_that_is_opened_twice_needs_room_in_the_cache_once(tmp_path):
    for name, first in {"a": 0, "b": 500}.items():
        pq.write_table(pa.table({"id": np.arange(first, first + 500)}), tmp_path / name, 37)

    def mixed(names, size):
        cache = {"cache_dir": tmp_path / "cache", "cache_bytes": size}
        return st.mix([st.open(tmp_path / name, **cache) for name in names], until="all")

    with pytest.raises(st.TensorError, match="Give cache_bytes=") as refusal:
        mixed("a", 10_000).loader()
    size = int(str(refusal.value).partition("Give cache_bytes=")[2].split()[0])
    assert sorted_ids(*ids_by_rank(mixed("aa", size), 1)) == sorted([*range(500)] * 2)
    with refused("Give cache_bytes="):
        mixed("ab", size).loader()
