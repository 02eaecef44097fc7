"""The short cuts of an epoch give what the long ways do, and a batch stays the user's."""

import multiprocessing
import threading

import numpy as np
import pyarrow as pa
import pytest
import snapshots
import spark_tensor as st
from spark_tensor._load._batch_samplers import groups
from spark_tensor._load._dataset_shard import _DatasetSampler
from spark_tensor._order._epoch_order import EpochOrder, OrderSettings
from spark_tensor._order._shuffle import CachedLookup, Permutation
from spark_tensor._order._window_layout import StripedBlocks

import torch


@pytest.fixture
def data(tmp_path):
    return st.open(snapshots.write(tmp_path, [700, 13, 1200, 488]))


@pytest.mark.parametrize("ending", [{}, {"drop_last": True}, {"fill_uneven": "real"}], ids=str)
@pytest.mark.parametrize(("ranks", "lanes"), [(1, 1), (4, 2), (3, 2), (2, 3)])
def test_steps_planned_together_are_those_planned_alone(data, monkeypatch, ranks, lanes, ending):
    def epoch(rank, resume):
        options = {"shuffle_seed": 1, "lanes": lanes, "window_bytes": 60_000, **ending, **resume}
        with data.loader(batch_size=6, rank=rank, world_size=ranks, **options) as loader:
            return [(batch["id"].tolist(), loader.state()) for batch in loader]

    def epochs():
        whole = [epoch(rank, {}) for rank in range(ranks)]
        return whole, epoch(ranks - 1, {"resume": whole[0][20][1]})

    planned, plan = [], _DatasetSampler._in_one_lane
    monkeypatch.setattr(
        _DatasetSampler, "_in_one_lane", lambda *args: planned.append(plan(*args)) or planned[-1]
    )
    together = epochs()
    assert any(planned) == (lanes <= ranks)
    monkeypatch.setattr(_DatasetSampler, "_in_one_lane", lambda *_: None)
    assert epochs() == together


@pytest.mark.parametrize("size", [1, 9, 255, 256, 70_000])
def test_a_permutation_is_the_same_for_few_numbers_as_for_many(size):
    whole = Permutation(size, 5)(np.arange(size))
    assert np.array_equal(np.sort(whole), np.arange(size))
    lookup = CachedLookup(Permutation(size, 5), size)
    for find in (Permutation(size, 5), lookup):
        for start, count in [(0, 3), (2, 9000), (30_000, 9000), (65_000, 400), (66_000, 9000)]:
            if len(numbers := np.arange(start, min(size, start + count))):
                assert np.array_equal(find(numbers), whole[numbers])


@pytest.mark.parametrize("size", [1, 2, 100, 255, 256, 257, 5000])
def test_the_last_walks_end_in_python_as_they_would_in_numpy(size):
    order = Permutation(size, 5)
    images = order._step(np.arange(size))
    while (images >= size).any():
        images = np.where(images >= size, order._step(images), images)
    assert np.array_equal(order(np.arange(size)), images)


def test_a_plan_that_fails_does_so_after_the_batches_before_it(data, monkeypatch):
    plan = _DatasetSampler._in_one_lane
    monkeypatch.setattr(
        _DatasetSampler, "_in_one_lane", lambda own, at: 1 / 0 if at.start else plan(own, at)
    )
    with data.loader(batch_size=6, shuffle_seed=1) as loader:
        batches = loader.epoch(0)
        assert len(next(batches)["id"]) == 6
        with pytest.raises(ZeroDivisionError):
            next(batches)


def test_blocks_that_are_mapped_already_take_no_thread_to_fetch(data, monkeypatch):
    names, start = [], threading.Thread.start
    monkeypatch.setattr(threading.Thread, "start", lambda own: names.append(own.name) or start(own))
    for is_first in (True, False):
        names.clear()
        with data.loader(shuffle_seed=1) as loader:
            assert sum(map(len, snapshots.batch_ids(loader))) == len(data)
        assert any(name.startswith("spark-tensor-fetch") for name in names) == is_first


def test_an_epoch_that_ran_to_its_end_passes_its_threads_on(data):
    used = []

    def collate(batch):
        used.append(threading.current_thread())
        return batch

    with data.loader(batch_size=500, threads=1, collate_fn=collate) as loader:
        for _ in range(2):
            assert sum(map(len, snapshots.batch_ids(loader))) == len(data)
        (kept,) = set(used)
        next(iter(loader))
        kept.join(30)
        assert not kept.is_alive()
        assert sum(map(len, snapshots.batch_ids(loader))) == len(data)
    used[-1].join(30)
    assert not used[-1].is_alive()


def test_a_fork_does_not_wait_for_its_parent_s_threads(data):
    with data.loader(use_torch=False, shuffle_seed=1) as loader:

        def epoch():
            assert sum(map(len, snapshots.batch_ids(loader))) == len(data)

        epoch()
        child = multiprocessing.get_context("fork").Process(target=epoch, daemon=True)
        child.start()
        child.join(30)
        assert child.exitcode == 0


@pytest.mark.parametrize("lanes", [1, 3])
def test_a_lone_window_has_the_rows_that_stripes_would_give_it(lanes):
    def rows(layout):
        stripes = zip(*layout.stripes(0), strict=True)
        return [
            (slot, row) for slot, first, count in stripes for row in range(first, first + count)
        ]

    counts = np.array([700, 13, 1200, 1, 488])
    order = EpochOrder(counts, counts * 100, OrderSettings(True, 1, lanes, 300_000, 640), 0)
    striped = StripedBlocks(order.rows, order.rows * 100, 300_000, 640, 1)
    assert (order.edges, rows(order)) == (striped.edges, rows(striped))


@pytest.mark.parametrize("is_warm", [False, True])
@pytest.mark.parametrize("count", [0, 1, 2, 33, 391, 5000])
def test_groups_have_each_step_once(count, is_warm):
    for most in (0.3, 1, 126, 10_000):
        found = list(groups(count, most, is_warm))
        assert [step for group in found for step in group] == list(range(count))
        assert all(0 < len(group) <= max(1, min(1.01 * most, 512)) for group in found)


def test_any_view_of_a_batch_outlasts_later_epochs(data):
    views = [
        lambda x: x[1:].T,
        lambda x: x.numpy()[::2],
        lambda x: np.from_dlpack(x),
        lambda x: torch.from_dlpack(x.__dlpack__()),
        lambda x: pa.array(x.numpy().ravel()),
    ]
    with data.loader(batch_size=64, shuffle_seed=1) as loader:
        kept = [[view(batch["x"]) for batch in loader] for view in views]
        copies = [[np.asarray(each).copy() for each in epoch] for epoch in kept]
        for _ in range(3):
            for batch in loader:
                batch["x"].fill_(7)
    for epoch, copied in zip(kept, copies, strict=True):
        assert all(map(np.array_equal, epoch, copied))
        assert not any((each == 7).all() for each in copied)
