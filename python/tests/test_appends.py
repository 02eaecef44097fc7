"""A state from before an append finishes its epoch on the rows that it began with."""

import itertools
import json
import os
import pickle

import pyarrow.compute as pc
import pytest
import snapshots
import spark_tensor as st
from helpers import refused
from parquet_tables import write_delta_log, write_parquet
from test_views import epoch, ids, state_after

OPTIONS = {"batch_size": 8, "shuffle_seed": 2, "window_bytes": 600}
VIEWS = {
    "plain": st.open,
    "filter": lambda path: st.open(path, filter=pc.bit_wise_and(pc.field("id"), 3) != 0),
    "split": lambda path: st.open(path).split([0.8, 0.2])[0],
    "sequences": lambda path: st.open(path).sequences(3),
    "weighted": lambda path: st.open(path).weighted("id"),
}


def parquet(folder):
    """Writes 100 rows, and returns what appends 50 in a file whose name comes first."""
    write_parquet(folder / "b.parquet", {"id": range(100)}, row_group_size=20)
    os.utime(folder / "b.parquet", (1e9, 1e9))
    return lambda: write_parquet(folder / "a.parquet", {"id": range(100, 150)})


def delta(folder):
    write = parquet(folder)
    write_delta_log(folder, [{"name": "id", "type": "long"}])

    def append():
        write()
        add = {"path": "a.parquet", "size": (folder / "a.parquet").stat().st_size}
        commit = json.dumps({"add": add | {"partitionValues": {}}})
        (folder / f"_delta_log/{1:020}.json").write_text(commit)

    return append


def snapshot(folder):
    manifest = snapshots.write(folder, [20] * 5 + [50]) / "snapshot.json"
    whole = json.loads(manifest.read_text())
    manifest.write_text(json.dumps(whole | {"blocks": whole["blocks"][:5]}))
    return lambda: manifest.write_text(json.dumps(whole))


def rows_of(steps):
    return sorted(itertools.chain(*steps))


@pytest.mark.parametrize("table", [parquet, delta, snapshot])
@pytest.mark.parametrize("view", VIEWS)
def test_the_epoch_ends_on_the_old_rows_and_the_next_has_the_new(tmp_path, table, view):
    append, old = table(tmp_path), VIEWS[view](tmp_path)
    whole, state = epoch(old, **OPTIONS), state_after(old, 3, **OPTIONS)
    append()
    new = VIEWS[view](tmp_path)
    assert len(pickle.loads(pickle.dumps(old))) == len(old) < len(new)
    assert rows_of(epoch(new, 2, state, **OPTIONS)) == rows_of(whole[3:])
    with new.loader(resume=state, use_torch=False, **OPTIONS) as loader:
        batches = iter(loader)
        next(batches)
        assert epoch(new, 1, loader.state_dict(), **OPTIONS) == whole[4:]
        assert [batch["id"].tolist() for batch in batches] == whole[4:]
        ended, following = loader.state_dict(), [batch["id"].tolist() for batch in loader]
        assert (len(following), loader.state_dict()["data"]) == (
            len(loader),
            state_after(new, 0)["data"],
        )
    with new.loader(use_torch=False, **OPTIONS) as loader:
        assert following == [batch["id"].tolist() for batch in loader.epoch(1)]
    assert epoch(new, 1, ended, **OPTIONS) == following


def test_a_mix_goes_back_in_the_source_that_has_grown(tmp_path):
    append, other = snapshot(tmp_path / "a"), st.open(snapshots.write(tmp_path / "b", [30]))
    old = st.mix([st.open(tmp_path / "a"), other], until="all")
    whole, state = epoch(old, **OPTIONS), state_after(old, 3, **OPTIONS)
    append()
    new = st.mix([st.open(tmp_path / "a"), other], until="all")
    assert epoch(new, 1, state, **OPTIONS) == whole[3:]


def test_a_snapshot_that_was_shuffled_keeps_its_order_after_an_append(tmp_path):
    append, manifest = snapshot(tmp_path), tmp_path / "snapshot.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"shuffled": True}))
    whole, state = epoch(st.open(tmp_path), **OPTIONS), state_after(st.open(tmp_path), 3, **OPTIONS)
    append()
    assert epoch(st.open(tmp_path), 1, state, **OPTIONS) == whole[3:]


def test_a_split_by_rows_does_not_go_on_into_a_rewritten_table(tmp_path):
    def part(by, **options):
        return st.open(tmp_path, **options).split([0.8, 0.2], by=by)[0]

    append = delta(tmp_path)
    whole = {by: epoch(part(by), **OPTIONS) for by in (None, "id")}
    states = {by: state_after(part(by), 3, **OPTIONS) for by in whole}
    append()
    (tmp_path / f"_delta_log/{2:020}.json").write_text('{"remove": {"path": "b.parquet"}}')
    assert epoch(part("id"), 1, states["id"], **OPTIONS) == whole["id"][3:]
    with refused("would move rows between its parts", "version="):
        part(None).loader(resume=states[None], **OPTIONS)
    assert epoch(part(None, version=0), 1, states[None], **OPTIONS) == whole[None][3:]


@pytest.mark.parametrize("table", [parquet, delta, snapshot])
def test_rows_that_are_gone_and_other_views_are_refused(tmp_path, table):
    append = table(tmp_path)
    state = state_after(st.open(tmp_path), 3, **OPTIONS)
    append()
    with refused("made on other data"):
        st.open(tmp_path).split([0.5, 0.5])[0].loader(resume=state, **OPTIONS)
    if table is snapshot:
        manifest = json.loads((tmp_path / "snapshot.json").read_text())
        (tmp_path / "snapshot.json").write_text(
            json.dumps(manifest | {"blocks": manifest["blocks"][1:]})
        )
    else:
        (tmp_path / "b.parquet").unlink()
    if table is delta:
        commit = tmp_path / f"_delta_log/{1:020}.json"
        commit.write_text(commit.read_text() + '\n{"remove": {"path": "b.parquet"}}')
        with refused("version=1 asks for other"):
            st.open(tmp_path, version=1).loader(resume=state, **OPTIONS)
    assert ids(st.open(tmp_path))[-1] == 149
    with refused("made on other data", "cannot go back to the rows that it began with"):
        st.open(tmp_path).loader(resume=state, **OPTIONS)
