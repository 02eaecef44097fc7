"""A shuffle mixes rows that are sorted by their label."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import snapshots
import spark_tensor as st
from spark_tensor._load._windows import Window
from spark_tensor._order._epoch_order import EpochOrder, OrderSettings

BATCH = 256


def labels_in_a_full_shuffle(labels):
    return labels * (1 - (1 - 1 / labels) ** BATCH)


def order_of(rows, row_bytes, lanes=1, span=640):
    return EpochOrder(rows, rows * row_bytes, OrderSettings(True, 7, lanes, 1 << 30, span), 3)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("block_mib", [32, 128, 2048])
@pytest.mark.parametrize("gib", [4, 40, 400])
def test_the_order_mixes_at_full_size(gib, block_mib, lanes):
    blocks, each = gib * 1024 // block_mib, block_mib * 1024
    order = order_of(np.full(blocks, each), 1024, lanes)
    for lane in map(order.lane, range(lanes)):
        for start in (lane.start, lane.stop - 8 * BATCH):
            window = Window(order, order.window_at(start), UnreadBlock, np.zeros(blocks, bool))
            assert window.end - window.edge <= 1.01 * 2**20
            found = window.find(min(start, window.end - 8 * BATCH) + np.arange(8 * BATCH))
            rows = np.array([r.index for r in window.requests])[found // each] * each + found % each
            for labels in {10, blocks, 1000, 100_000}:
                batches = (rows * labels // (blocks * each)).reshape(8, BATCH)
                distinct = np.mean([len(set(batch)) for batch in batches.tolist()])
                assert distinct >= 0.8 * labels_in_a_full_shuffle(labels), labels


class UnreadBlock:
    block = None

    def __init__(self, index):
        self.index = index


@pytest.mark.parametrize("seed", range(12))
def test_the_stripes_of_an_epoch_have_each_row_once(seed):
    random = np.random.default_rng(seed)
    rows = random.integers(1, 10 ** random.integers(1, 7, random.integers(1, 300)))
    order = order_of(rows, 10 ** int(random.integers(1, 6)), span=int(random.integers(2, 99)))
    windows = [order.stripes(window) for window in range(len(order.edges) - 1)]
    assert [int(each.lengths.sum()) for each in windows] == np.diff(order.edges).tolist()
    slots, firsts, lengths = map(np.concatenate, zip(*windows, strict=True))
    starts = (rows.cumsum() - rows)[order.blocks[slots]] + firsts
    ends = (starts + lengths)[starts.argsort()]
    assert [0, *ends] == [*np.sort(starts), rows.sum()]
    assert (firsts + lengths <= order.rows[slots]).all()


def test_the_stripes_of_a_large_uneven_table_are_java_s():
    order, digest = order_of(1 + np.arange(2000) * 7919 % 90_000, 700, lanes=4), 0
    for window, edge in enumerate(order.edges[:-1]):
        slots, firsts, lengths = order.stripes(window)
        for mixed in (edge + 3 * order.blocks[slots] + 5 * firsts + 7 * lengths).tolist():
            digest = (digest * 31 + mixed) % 1_000_000_007
    assert digest == 118581779


def labels_in_batches(data, machines, label, window_bytes):
    """Returns the mean of each machine. The window is as small beside the data as 1 GiB of 40."""
    options = {"shuffle_seed": 1, "window_bytes": window_bytes, "use_torch": False}
    return [
        np.mean([len(np.unique(label(batch))) for batch in loader if len(batch["id"]) == BATCH])
        for rank in range(machines)
        for loader in [data.loader(rank=rank, world_size=machines, lanes=machines, **options)]
    ]


@pytest.mark.parametrize("machines", [1, 4])
def test_a_sorted_snapshot_mixes(tmp_path, machines):
    folder = snapshots.write(tmp_path, [256] * 320)
    window = 8 * (folder / "_blocks/000.arrow").stat().st_size
    found = labels_in_batches(st.open(folder), machines, lambda batch: batch["id"] // 256, window)
    assert min(found) >= 0.8 * labels_in_a_full_shuffle(320)


@pytest.mark.parametrize("machines", [1, 4])
@pytest.mark.parametrize("sampling", ["balanced", "weighted"])
def test_samples_of_a_sorted_and_skewed_table_mix(tmp_path, sampling, machines):
    counts = 10 + 20_000 // np.arange(1, 201)
    labels = np.arange(200).repeat(counts)
    table = pa.table({"id": labels, "weight": 1 / counts[labels]})
    pq.write_table(table, tmp_path / "t.parquet", row_group_size=600, use_dictionary=False)
    data = st.open(tmp_path / "t.parquet", cache_dir=tmp_path)
    sample = data.balanced("id") if sampling == "balanced" else data.weighted("weight")
    found = labels_in_batches(sample, machines, lambda batch: batch["id"], table.nbytes // 40)
    assert min(found) >= 0.8 * labels_in_a_full_shuffle(200)
