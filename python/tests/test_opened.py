"""Snapshots on a local disk, read with no Spark."""

import datetime
import decimal
import json
import pickle
import re
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import snapshots
import spark_tensor as st
from helpers import DTYPES, as_lists, refused, run_python
from snapshots import GOLDEN, batch_ids, ids_by_rank, ids_by_step, sorted_ids

import torch

COUNTS = [40, 1, 75, 33, 90, 12] * 3 + [248]
ROWS = list(range(1001))
SHUFFLED = {"shuffle_seed": 3, "window_bytes": 12_000}


@pytest.fixture
def folder(tmp_path):
    return snapshots.write(tmp_path / "data", COUNTS)


@pytest.fixture
def data(folder):
    return st.open(folder)


def state_after(data, count, workers=1, **options):
    with data.loader(rank=0, world_size=workers, use_torch=False, **options) as loader:
        batches = iter(loader)
        for _ in range(count):
            next(batches)
        return json.loads(json.dumps(loader.state_dict()))


def test_resume_takes_a_state_as_a_dict_or_as_text(data):
    options = {"batch_size": 50, **SHUFFLED}
    state = state_after(data, 3, **options)
    rest = ids_by_rank(data, 1, **options)[0][3:]
    from_lightning = state | {"lightning": {"epoch": 0, "steps": 21}}
    for given in (state, json.dumps(state), from_lightning):
        with data.loader(resume=given, use_torch=False, **options) as loader:
            assert loader.state_dict() == state
            assert batch_ids(loader) == rest
    with pytest.raises(st.TensorError, match="is cut off"):
        data.loader(resume={"epoch": 1})
    with pytest.raises(st.TensorError, match=r"resume is 3\. Give what state_dict"):
        data.loader(resume=3)


def test_specs_are_public_and_need_no_pyspark(folder):
    code = (
        "import sys; sys.modules['pyspark'] = None; import spark_tensor as st; "
        f"print(st.open('{folder}').specs == dict(x=st.TensorSpec('fixed', 'uint8', [64])))"
    )
    assert run_python(code).split() == ["True"]


def test_the_golden_snapshot_has_every_type():
    data = st.open(GOLDEN / "types")
    for dtype in DTYPES:
        rows = data.take([3, 1, 0], fill={"gaps": 0, "bag": 0, "ranks": 0, "nested": 0})[dtype]
        assert (rows.dtype.name, rows.astype(int).tolist()) == (dtype, [[0, 0], [1, 0], [0, 1]])
    assert as_lists(row["ranks"] for row in data) == [[1, 2], None, [], [[7]]]
    assert as_lists(row["bag"] for row in data) == [[1, 2], None, [], [2**53 + 1]]
    row = data[-2]
    assert (row["word"], row["flag"], row["price"]) == (None, True, decimal.Decimal("-0.50"))
    assert (row["day"], row["time"].timestamp()) == (datetime.date(2024, 3, 2), 1704067201)
    assert (row["parts"], row["entries"]) == ({"a": 2, "b": ["x", None]}, [("k", False)])
    assert as_lists([row["nested"], row["vector"]]) == [[[2, 1], [2, 3]], [1, 1]]


@pytest.mark.parametrize(
    "line",
    [line for file in sorted(GOLDEN.glob("orders*")) for line in file.read_text().splitlines()],
)
def test_java_s_states_and_orders_are_python_s(line):
    run, state, left = json.loads(line).values()
    seed, lanes, window, workers, size, epoch, taken, span, is_recipe = [*run, None, False][:9]
    data = st.open(GOLDEN / "ids")
    if is_recipe:
        data = st.mix([data, data.weighted("id"), data.balanced("id")], [1, 3, 0.7], until="all")
    options = {"batch_size": size, "shuffle_seed": None if seed < 0 else seed}
    assert ids_by_rank(data, workers, state, **options) == left
    options |= {"lanes": lanes, "window_bytes": window, "span_blocks": span}
    with data.loader(rank=0, world_size=workers, **options) as loader:
        if state["version"] == 3:
            loader.load_state_dict(state | {"step": 0, "rows": 0})
        batches = loader.epoch(epoch)
        for _ in range(taken):
            next(batches)
        # The key is optional, and these states lack it. Those in splits.jsonl have it.
        written = re.sub(r',"revisions":\[.*?]', "", loader.state())
        assert written == json.dumps(state, separators=(",", ":"))


@pytest.mark.parametrize("seed", range(20))
def test_any_workers_take_equal_steps_and_each_row_once(data, seed):
    random = np.random.default_rng(seed)
    first, second, lanes = random.integers(1, 7, 3).tolist()
    options = {"shuffle_seed": seed if seed % 4 else None, "lanes": lanes}
    options |= {
        "window_bytes": int(random.integers(1, 40_000)),
        "span_blocks": [1, 3, 640][seed % 3],
    }
    sizes = random.integers(2, 40, 2).tolist()
    whole = ids_by_step(data, first, batch_size=sizes[0], **options)
    assert sorted_ids(whole) == ROWS and max(map(len, whole)) == first * sizes[0]
    taken = int(random.integers(len(whole) - 1))
    state = state_after(data, taken, first, batch_size=sizes[0], **options)
    rest = ids_by_rank(
        data, second, state, batch_size=sizes[1], shuffle_seed=options["shuffle_seed"]
    )
    assert len(set(map(len, rest))) == 1 and all(0 < len(b) <= sizes[1] for r in rest for b in r)
    assert sorted_ids(whole[:taken] + [sorted_ids(own) for own in rest]) == ROWS


def test_steps_depend_on_the_global_batch_size_alone(data):
    whole = ids_by_step(data, 4, batch_size=6, lanes=2, **SHUFFLED)
    state = state_after(data, 9, 4, batch_size=6, lanes=2, **SHUFFLED)
    assert ids_by_step(data, 3, state, batch_size=8, shuffle_seed=3) == whole[9:]
    assert ids_by_step(data, 1, state, batch_size=24, shuffle_seed=3, threads=5) == whole[9:]


def test_a_last_step_with_too_few_rows(data):
    def sizes(workers, **options):
        return [[len(batch) for batch in own[-2:]] for own in ids_by_rank(data, workers, **options)]

    assert sizes(1, batch_size=10) == [[10, 1]]
    assert sizes(4, batch_size=5) == [[5, 1], [4, 1], [4, 1], [4, 1]]
    assert sizes(4, batch_size=5, drop_uneven=True) == sizes(4, batch_size=5, drop_last=True)
    with refused("2 workers", "501 steps", "fill_uneven"):
        sizes(2, batch_size=1)
    real = []
    for rank in range(4):
        loader = data.loader(rank=rank, world_size=4, batch_size=5, fill_uneven="real", **SHUFFLED)
        batches = list(loader)
        assert [len(batch["id"]) for batch in batches] == [5] * len(loader)
        real += [batch["id"][batch["real"]].tolist() for batch in batches]
    assert sorted_ids(real) == ROWS


def test_a_state_with_fewer_rows_left_than_workers_resumes(tmp_path):
    few = st.open(snapshots.write(tmp_path / "few", [17]))
    state = few.loader().state_dict() | {"step": 2, "rows": 16}
    assert ids_by_rank(few, 4, state, batch_size=8) == [[[13]], [[14]], [[15]], [[16]]]
    even = st.open(snapshots.write(tmp_path / "even", [8]))
    state = even.loader().state_dict() | {"step": 5, "rows": 5}
    assert ids_by_rank(even, 2, state, batch_size=1) == [[[4], [6]], [[5], [7]]]


def test_each_pass_is_the_next_epoch_and_a_state_says_which(data):
    loader = data.loader(batch_size=100, **SHUFFLED)
    iter(loader)
    first, ended, second = batch_ids(loader), loader.state_dict(), batch_ids(loader)
    assert len(loader) == len(first) == 11 and first != second and sorted_ids(second) == ROWS
    loader.set_epoch(0)
    assert loader.state_dict()["rows"] == 0 and batch_ids(loader) == first
    loader.load_state_dict(ended)
    assert batch_ids(loader) == second
    loader.load_state_dict(ended | {"epoch": 1, "step": 4, "rows": 400})
    next(iter(loader))
    passes = []
    for epoch in (0, 1, 1):
        loader.set_epoch(epoch)
        passes.append(batch_ids(loader))
    assert passes == [[], second[4:], second]
    once = loader.epoch(0)
    assert batch_ids(once) == first
    with refused("used up", "next epoch"):
        batch_ids(once)
    rest = iter(loader.epoch(0))
    assert batch_ids(rest) == first and batch_ids(rest) == []
    assert loader.stats().route == "a snapshot"


def test_a_state_that_does_not_fit_is_refused(data):
    state = state_after(data, 1, **SHUFFLED)
    for options, words in [
        ({"shuffle_seed": 4}, "seed was 3 and is now 4"),
        ({"seed": 3}, "window was 12000 and is now none"),
        ({"shuffle_seed": 3, "lanes": 2}, "lanes was 1 and is now 2"),
        ({"shuffle_seed": 3, "span_blocks": 2}, "span was 640 and is now 2"),
    ]:
        with refused(words):
            data.loader(resume=json.dumps(state), **options)
    for wrong, words in [
        (state | {"data": "0"}, "other data"),
        (state | {"version": 2}, "a DataFrame"),
        (state | {"version": 5}, "Upgrade"),
        (state | {"rows": -1}, "valid"),
        ("{", "cut off"),
    ]:
        with refused(words):
            data.loader(**SHUFFLED).load_state_dict(wrong)
    with refused("no key"):
        data.loader(key="id")


def test_a_window_is_shuffled_whole_and_torchrun_s_variables_give_the_rank(data, monkeypatch):
    (batch, *_) = batch_ids(data.loader(shuffle_seed=1))
    assert len({each // 100 for each in batch if each < 1000}) == 10
    expected = ids_by_rank(data, 4, lanes=2, **SHUFFLED)[3]
    loader = data.loader(**SHUFFLED)
    for name, value in {"RANK": "3", "WORLD_SIZE": "4", "LOCAL_WORLD_SIZE": "2"}.items():
        monkeypatch.setenv(name, value)
    assert batch_ids(loader) == expected and loader.state_dict()["options"]["lanes"] == "2"
    # On a machine of 3 beside one of 1, each would count other machines.
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    with refused("3 of 4 workers", "lanes"):
        batch_ids(loader)
    monkeypatch.setenv("GROUP_WORLD_SIZE", "2")
    assert batch_ids(data.loader(**SHUFFLED)) == expected
    with refused("rank is 4"):
        data.loader(rank=4)


def test_a_transform_s_seed_is_its_row_s(data):
    def draws(workers):
        options = {"transform": lambda row: {"r": np.random.rand()}, "threads": 1, **SHUFFLED}
        with data.loader(rank=0, world_size=workers, use_torch=False, **options) as loader:
            return {i: r for b in loader for i, r in zip(b["id"], b["r"], strict=True)}

    whole = draws(1)
    assert len(set(whole.values())) == len(ROWS) and draws(2).items() <= whole.items()


@pytest.mark.parametrize("shuffle_seed", [None, 1])
def test_resuming_reads_no_skipped_block(folder, data, shuffle_seed):
    options = {"batch_size": 50, "window_bytes": 12_000, "shuffle_seed": shuffle_seed}
    options |= {"span_blocks": 1}
    whole, state = ids_by_step(data, 1, **options), state_after(data, 14, **options)
    starts = np.cumsum([0, *COUNTS])
    needed = set(np.searchsorted(starts, sorted_ids(whole[14:]), "right") - 1)
    assert len(needed) < len(COUNTS) / 2
    for block in set(range(len(COUNTS))) - needed:
        (folder / f"_blocks/{block:03}.arrow").unlink()
    assert ids_by_step(st.open(folder), 1, state, **options) == whole[14:]


def test_a_missing_short_or_changed_block_is_named(folder, data):
    assert sorted_ids(batch_ids(data.loader())) == ROWS
    block = folder / "_blocks/002.arrow"
    contents = bytearray(block.read_bytes())
    contents[len(contents) // 2] ^= 1
    for damage, words in [(contents, "checksum"), (contents[:9], "9 bytes"), (None, "missing")]:
        # A new file, since a failed epoch's threads may still be reading the mapped one.
        block.unlink()
        if damage is not None:
            block.write_bytes(damage)
        for read in (lambda: data[50], lambda: batch_ids(data.loader(shuffle_seed=1))):
            with refused("002.arrow", str(folder), words):
                read()


def test_a_manifest_is_read_as_editors_save_it_or_refused(folder):
    file = folder / "snapshot.json"
    manifest = json.loads(file.read_text())
    for encoding in ("utf-8-sig", "utf-16"):
        file.write_text(json.dumps(manifest, indent=1).replace("\n", "\r\n"), encoding)
        assert len(st.open(folder)) == len(ROWS)
    outside = [manifest["blocks"][0] | {"file": "../x"}]
    for text, words in [
        (json.dumps(manifest)[:-9], "damaged"),
        (json.dumps(manifest | {"blocks": outside}), "damaged"),
        (json.dumps(manifest | {"version": 2}), "Upgrade"),
    ]:
        file.write_text(text)
        with refused(words):
            st.open(folder)
    file.unlink()
    with refused("no snapshot.json", "failed"):
        st.open(folder)


def test_what_is_no_path_and_a_pickled_loader_are_refused(data):
    for given in (pd.DataFrame({"a": [1]}), [3], None):
        with refused("cannot be opened", "Give a path"):
            st.open(given)
    with data.loader() as loader, pytest.raises(TypeError, match="state_dict"):
        pickle.dumps(loader)


def test_it_is_a_map_style_dataset(folder, data):
    assert (len(data), data[17]["id"], data[np.int32(-1)]["id"]) == (1001, 17, 1000)
    assert batch_ids([data[[900, 3, 3]], data[39:42], data[[]]]) == [[900, 3, 3], [39, 40, 41], []]
    assert list(st.open(folder, columns=["x"])[0]) == ["x"]
    with pytest.raises(IndexError, match="1001"):
        data[1001]
    with pytest.raises(TypeError, match="columns="):
        data["x"]
    batches = torch.utils.data.DataLoader(data, 64, shuffle=True, num_workers=2)
    assert sorted_ids(batch_ids(batches)) == ROWS
    pickled = pickle.dumps(data)
    assert pickle.loads(pickled)[5]["id"] == 5
    manifest = json.loads((folder / "snapshot.json").read_text())
    (folder / "snapshot.json").write_text(
        json.dumps(manifest | {"blocks": manifest["blocks"][::-1]})
    )
    with refused("rewritten"):
        len(pickle.loads(pickled))


def test_ten_billion_rows_resume_in_memory_that_follows_the_blocks(tmp_path):
    folder = snapshots.write(tmp_path, [100_000])
    manifest = json.loads((folder / "snapshot.json").read_text())
    (folder / "snapshot.json").write_text(
        json.dumps(manifest | {"blocks": manifest["blocks"] * 100_000})
    )
    tracemalloc.start()
    try:
        data = st.open(folder)
        with data.loader(shuffle_seed=1, window_bytes=50 << 20, use_torch=False) as loader:
            loader.load_state_dict(loader.state_dict() | {"rows": 5_000_000_000})
            assert len(batch_ids([next(iter(loader))])[0]) == 256
            assert (len(data), loader.state_dict()["rows"]) == (10**10, 5_000_000_256)
        assert tracemalloc.get_traced_memory()[1] < 100_000 * 1000
    finally:
        tracemalloc.stop()


def test_nothing_imports_pyspark(folder):
    code = f"""
import sys, spark_tensor as st
loader = st.open("{folder}").loader(use_torch=False, transform=lambda row: {{"y": 1.0}}, threads=1)
assert sum(batch["y"].sum() for batch in loader) == 1001 and "pyspark" not in sys.modules
"""
    run_python(code)
