"""Datasets in S3, from a server on loopback, and the cache that they go through."""

import fcntl
import itertools
import os
import re
import signal
import subprocess
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import snapshots
import spark_tensor as st
from conftest import ROOT
from helpers import checkout_env, refused
from s3_server import S3Server
from snapshots import batch_ids, ids_by_rank, ids_by_step, sorted_ids
from werkzeug.wrappers import Response

import torch

COUNTS = [100] * 96
ROWS = list(range(sum(COUNTS)))
SHUFFLED = {"shuffle_seed": 3, "window_bytes": 30_000, "batch_size": 40}
USER_FOLDER = f"spark-tensor-{os.getuid()}"


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    return snapshots.write(tmp_path_factory.mktemp("snapshot"), COUNTS, shuffled=True)


@pytest.fixture(scope="module")
def s3_server(local, tmp_path_factory):
    server = S3Server(lambda request: request.method == "GET" and request.path.endswith(".arrow"))
    server.upload(local, "data")
    server.upload(snapshots.write(tmp_path_factory.mktemp("sorted"), COUNTS), "sorted")
    yield server
    server.http.shutdown()


@pytest.fixture
def s3(s3_server):
    # The last test's loader may have left a request on its way.
    for thread in threading.enumerate():
        if thread.name.startswith(("spark-tensor-fetch", "spark-tensor-request")):
            thread.join(5)
    s3_server.hook, s3_server.paths = None, []
    return s3_server


@pytest.fixture
def open_s3(s3, tmp_path):
    def open_(prefix="data", cache="cache", **options):
        options |= {"storage_options": s3.options, "cache_dir": tmp_path / cache}
        return st.open(f"s3://bucket/{prefix}", **options)

    return open_


def cache_size(folder):
    """It takes the cache's lock, since a listing beside a writer could count two moments."""
    with (folder / USER_FOLDER / "usage").open() as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        return sum(file.stat().st_size for file in (folder / USER_FOLDER).iterdir())


def test_the_ranks_of_a_machine_fetch_each_block_once(s3, open_s3, local):
    def rank(number):
        return batch_ids(open_s3().loader(rank=number, world_size=3, use_torch=False, **SHUFFLED))

    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(rank, range(3))) == ids_by_rank(st.open(local), 3, **SHUFFLED)
    assert set(Counter(s3.paths).values()) == {1} and len(s3.paths) == len(COUNTS)


@pytest.mark.filterwarnings("error")
def test_the_cache_keeps_the_least_size_that_it_asks_for(s3, open_s3, tmp_path):
    with pytest.raises(st.TensorError, match="20000 bytes") as refusal:
        open_s3(cache_bytes=20_000).loader(**SHUFFLED)
    least = int(re.search(r"cache_bytes=(\d+)", str(refusal.value))[1])
    sizes = []
    s3.hook = lambda request, response: sizes.append(cache_size(tmp_path / "cache"))
    loader = open_s3(cache_bytes=least).loader(**SHUFFLED)
    assert sorted_ids(batch_ids(loader)) == sorted_ids(batch_ids(loader)) == ROWS
    assert least / 2 < max(sizes) <= least < len(ROWS) * snapshots.WIDTH / 6
    assert len(s3.paths) <= 2 * len(COUNTS)


@pytest.mark.filterwarnings("error")
def test_a_span_fits_the_least_cache_that_it_asks_for(s3, open_s3, tmp_path):
    options = SHUFFLED | {"span_blocks": 16}
    with pytest.raises(st.TensorError, match="shuffle_seed.*span_blocks") as refusal:
        open_s3("sorted", cache_bytes=100_000).loader(**options)
    least = int(re.search(r"cache_bytes=(\d+)", str(refusal.value))[1])
    assert sorted_ids(batch_ids(open_s3("sorted", cache_bytes=least).loader(**options))) == ROWS
    assert cache_size(tmp_path / "cache") <= least < len(ROWS) * snapshots.WIDTH / 3
    # The first span is fetched again for the last windows.
    assert len(s3.paths) <= len(COUNTS) + 20


def test_each_of_eight_machines_fetches_little_more_than_its_share(s3, open_s3, monkeypatch):
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "2")
    seen = []
    for machine in range(8):
        s3.paths, data = [], open_s3(cache=f"machine{machine}")
        for rank in (2 * machine, 2 * machine + 1):
            seen += batch_ids(data.loader(rank=rank, world_size=16, **SHUFFLED | {"batch_size": 7}))
        assert len(s3.paths) <= 1.2 * len(COUNTS) / 8
    assert sorted_ids(seen) == ROWS


def test_a_window_s_blocks_are_fetched_at_once(s3, open_s3):
    together, arrivals = threading.Barrier(3), itertools.count()

    def wait_for_others(request, response):
        if next(arrivals) < 3:
            together.wait(30)

    s3.hook = wait_for_others
    with open_s3().loader(**SHUFFLED) as loader:
        next(iter(loader))
    assert not together.broken and len(s3.paths) < len(COUNTS) / 4


def test_a_failed_cut_or_garbled_request_is_repeated(s3, open_s3):
    def disturb(request, response):
        body, number = response.get_data(), int(request.path[-9:-6])
        if number < 3 and s3.paths.count(request.path) == 1:
            cut = Response([body[:999]], headers=response.headers)
            return [Response(status=503), cut, Response(body[::-1], headers=response.headers)][
                number
            ]

    s3.hook = disturb
    assert sorted_ids(batch_ids(open_s3().loader())) == ROWS and len(s3.paths) == len(COUNTS) + 3


def test_a_missing_or_changed_block_is_named_and_a_damaged_copy_is_replaced(s3, open_s3, tmp_path):
    s3.upload(snapshots.write(tmp_path / "small", [5, 5, 5]), "small")
    s3.call("DELETE", "/bucket/small/_blocks/000.arrow")
    s3.call(
        "PUT",
        "/bucket/small/_blocks/001.arrow",
        (tmp_path / "small/_blocks/002.arrow").read_bytes(),
    )
    for row, words in [(0, ["000.arrow", "missing"]), (5, ["001.arrow", "checksum"])]:
        with refused("s3://bucket/small", *words):
            open_s3("small")[row]
    assert open_s3("small")[12]["id"] == 12
    (copy,) = tmp_path.glob("cache/*/*.block")
    copy.write_bytes(copy.read_bytes().replace(bytes([12] * 64), bytes(64)))
    assert open_s3("small")[12]["x"][0] == 12
    with refused("s3://bucket/nothing", "missing or empty"):
        open_s3("nothing")


def test_a_process_that_is_killed_while_it_fetches_harms_no_other(s3, open_s3, tmp_path):
    code = f"""
import spark_tensor as st
data = st.open("s3://bucket/data", storage_options={s3.options}, cache_dir="{tmp_path}/cache", cache_bytes=100_000)
list(data.loader(use_torch=False, **{SHUFFLED}))
"""
    with subprocess.Popen([sys.executable, "-c", code], env=checkout_env()) as process:
        s3.hook = lambda request, response: len(s3.paths) >= 20 and process.kill()
    assert process.returncode == -signal.SIGKILL and list(tmp_path.glob("cache/*/*.part"))
    s3.hook = None
    assert sorted_ids(batch_ids(open_s3(cache_bytes=100_000).loader(**SHUFFLED))) == ROWS
    assert cache_size(tmp_path / "cache") <= 100_000 and not list(tmp_path.glob("cache/*/*.part"))


def test_forked_workers_of_a_data_loader_fetch_too(open_s3):
    data = open_s3()
    assert data[0]["id"] == 0
    workers = {"num_workers": 2, "multiprocessing_context": "fork", "timeout": 60}
    assert sorted_ids(batch_ids(torch.utils.data.DataLoader(data, 500, **workers))) == ROWS


def test_tables_open_there_too(s3, open_s3, tmp_path):
    os.makedirs(tmp_path / "t/day=1")
    pq.write_table(pa.table({"id": range(100)}), tmp_path / "t/day=1/a.parquet", row_group_size=30)
    s3.upload(tmp_path / "t", "table")
    s3.upload(ROOT / "integration-tests/src/test/stored/0.1.0/delta", "delta")
    assert open_s3("delta")[3]["uint8"].tolist() == [0, 0]
    stale = open_s3("table", cache="other")
    assert sorted_ids(ids_by_step(open_s3("table"), 2, shuffle_seed=1, batch_size=8)) == list(
        range(100)
    )
    assert open_s3("table/day=1/a.parquet")[99] == {"id": 99}
    s3.call(
        "PUT", "/bucket/table/day=1/a.parquet", (tmp_path / "t/day=1/a.parquet").read_bytes()[::-1]
    )
    with refused("Row group 0 of day=1/a.parquet", "changed"):
        stale[0]
