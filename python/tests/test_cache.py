"""The cache of blocks, as several users and processes meet in it."""

import fcntl
import os
import shutil
import stat
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import spark_tensor as st
from helpers import refused
from spark_tensor._storage._cache import BlockCache

CONTENTS = pa.py_buffer(b"rows" * 100)


@pytest.fixture
def data(tmp_path):
    pq.write_table(pa.table({"id": range(100)}), tmp_path / "t.parquet", row_group_size=10)
    return st.open(tmp_path / "t.parquet", cache_dir=tmp_path / "cache")


def test_each_user_has_a_private_folder_in_a_parent_that_all_can_use(data, tmp_path, monkeypatch):
    assert data[5]["id"] == 5
    (own,) = (tmp_path / "cache").iterdir()
    modes = {stat.S_IMODE(path.stat().st_mode) for path in own.iterdir()}
    assert (own.name, modes) == (f"spark-tensor-{os.getuid()}", {0o600})
    assert [stat.S_IMODE(each.stat().st_mode) for each in (own, own.parent)] == [0o700, 0o1777]
    other = os.getuid() + 1
    own.rename(own.with_name(f"spark-tensor-{other}"))
    monkeypatch.setattr(os, "getuid", lambda: other)
    with refused("another user's"):
        BlockCache(str(own.parent), None)


@pytest.mark.parametrize("keeps_folder", [True, False])
def test_clearing_it_during_a_fetch_harms_no_reader(tmp_path, keeps_folder):
    cleared, second_started, first_ended = (threading.Event() for _ in range(3))
    cache = BlockCache(str(tmp_path / "cache"), 10_000)

    def first_fetch():
        for path in list((tmp_path / "cache").glob("*/*")) if keeps_folder else []:
            path.unlink()
        if not keeps_folder:
            shutil.rmtree(tmp_path / "cache")
        cleared.set()
        assert second_started.wait(30)
        return [CONTENTS], zlib.crc32(CONTENTS)

    def second_fetch():
        second_started.set()
        assert first_ended.wait(30)
        return [CONTENTS], zlib.crc32(CONTENTS)

    with ThreadPoolExecutor(2) as pool:
        first = pool.submit(cache.get, "a", 400, first_fetch, None)
        first.add_done_callback(lambda _: first_ended.set())
        assert cleared.wait(30)
        second = pool.submit(cache.get, "a", 400, second_fetch, None)
        assert first.result(60).buffer == second.result(60).buffer == CONTENTS


def test_a_closed_loader_lets_others_evict_its_blocks(data, tmp_path):
    with data.balanced("id").loader(batch_size=7, shuffle_seed=1) as sample:
        assert sum(len(batch["id"]) for batch in sample) == 100
    with data.loader(batch_size=7, shuffle_seed=1) as loader:
        next(iter(loader))
    for thread in threading.enumerate():
        if thread.name.startswith("spark-tensor"):
            thread.join(30)
    blocks = list(tmp_path.glob("cache/*/*.block"))
    assert len(blocks) == 10
    for block in blocks:
        with block.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
