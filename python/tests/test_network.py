"""Datasets in a store on loopback that is overloaded, slow, or cuts its answers."""

import socket
import threading

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import snapshots
import spark_tensor as st
from helpers import refused, run_python, wait_until
from s3_server import S3Server
from snapshots import batch_ids, sorted_ids
from spark_tensor._storage._files import _access, _obstore, _retries
from werkzeug.wrappers import Response


@pytest.fixture(scope="module")
def s3_server(tmp_path_factory):
    server = S3Server(lambda request: True)
    server.upload(snapshots.write(tmp_path_factory.mktemp("snapshot"), [100] * 3), "data")
    for x, key in enumerate(["run", "run%231", "ts=10%253A00", "ts=10:00", "a%3Fb c"]):
        sink = pa.BufferOutputStream()
        pq.write_table(pa.table({"x": [x]}), sink)
        server.call("PUT", f"/bucket/{key}/a.parquet", sink.getvalue().to_pybytes())
    yield server
    server.http.shutdown()


@pytest.fixture
def s3(s3_server):
    wait_until(lambda: not fetch_threads() and not threads("spark-tensor-request"), 20)
    s3_server.hook, s3_server.paths = None, []
    return s3_server


@pytest.fixture
def open_s3(s3, tmp_path):
    def open_(key="data", cache="cache", **options):
        path = f"s3://bucket/{key}" if isinstance(key, str) else [f"s3://bucket/{k}" for k in key]
        return st.open(path, storage_options=s3.options | options, cache_dir=tmp_path / cache)

    return open_


@pytest.fixture
def clock(monkeypatch):
    """Pauses take no time, and each thread's clock counts its own."""

    class Clock(threading.local):
        seconds = 0

    def pause(seconds):
        own.seconds += 10 * seconds

    own = Clock()
    monkeypatch.setattr(_retries, "pause", pause)
    monkeypatch.setattr(_retries, "now", lambda: own.seconds)
    return own


def threads(name):
    return [each for each in threading.enumerate() if each.name.startswith(name)]


def fetch_threads():
    return threads("spark-tensor-fetch")


def test_a_key_is_taken_literally_or_else_as_a_glob(open_s3):
    for x, key in enumerate(["run", "run#1", "ts=10%3A00", "ts=10:00", "a?b c"]):
        assert list(open_s3(key)) == list(open_s3(f"{key}/a.parquet")) == [{"x": x}]
    for key in ("run*", "r?n*/*.parquet", ["run#1/a.parquet", "run/a.parquet"]):
        assert [row["x"] for row in open_s3(key)] == [1, 0]
    with refused("one disk or bucket"):
        st.open(["s3://bucket/a.parquet", "/a.parquet"])


def test_ten_minutes_of_503s_are_ridden_out_and_an_endless_outage_is_not(
    s3, open_s3, clock, monkeypatch
):
    data, waited = open_s3(), []
    pause = _retries.pause
    monkeypatch.setattr(_retries, "pause", lambda s: pause(s) or waited.append(clock.seconds))
    s3.hook = lambda request, response: max(waited, default=0) < 600 and Response(status=503)
    assert sorted_ids(batch_ids(data.loader(use_torch=False))) == list(range(300))
    assert max(waited) >= 600
    s3.hook, data = None, open_s3(cache="other")
    s3.hook = lambda request, response: Response(status=503)
    with refused("s3://bucket/run", "503", "when the store is back"):
        open_s3("run")
    start = clock.seconds
    with refused("_blocks/000.arrow", "503"):
        data[0]
    assert 900 <= clock.seconds - start <= 1000
    s3.paths = []
    with refused("503"):
        open_s3(retry_config={"max_retries": 0})
    assert len(s3.paths) == 4


def test_a_cut_listing_is_repeated(s3, open_s3, clock):
    cuts = []

    def cut(request, response):
        if "list-type" in request.args and len(cuts) < 6:
            cuts.append(request)
            return Response([response.get_data()[:99]], headers=response.headers)

    s3.hook = cut
    assert list(open_s3("run")) == [{"x": 0}] and len(cuts) == 6


def test_a_block_arrives_however_often_its_transfer_stalls_or_breaks(s3, open_s3, monkeypatch):
    monkeypatch.setitem(_access._TIMEOUTS, "read_timeout", "500ms")
    monkeypatch.setattr(_obstore, "_CHUNK_BYTES", 1)
    data, ended, ranges = open_s3(), threading.Event(), []

    def slowly(request, response):
        def body():
            yield response.get_data()[:1000]
            if len(ranges) == 2:
                ended.wait(20)

        ranges.append(request.headers.get("Range"))
        headers = [*response.headers, ("Content-Length", str(len(response.get_data())))]
        return Response(body(), response.status, dict(headers), direct_passthrough=True)

    s3.hook = slowly
    try:
        assert data[99]["id"] == 99
    finally:
        ended.set()
    assert len(ranges) > 6 and ranges[-1].startswith("bytes=8000-")


def test_a_wrong_address_and_a_denied_request_fail_at_once(s3, open_s3, clock):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with refused("Check the address"):
            open_s3(aws_endpoint=f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert clock.seconds < 10
    data = open_s3()
    s3.hook, s3.paths = lambda request, response: Response(status=403), []
    with refused("000.arrow", "403", "credentials"):
        data[0]
    assert len(s3.paths) == 1


@pytest.mark.parametrize("trouble", ["503", "stall"])
@pytest.mark.parametrize("ending", ["closed", "failed"])
def test_a_loader_that_has_ended_stops_its_fetches(s3, open_s3, trouble, ending):
    data, ended = open_s3(), threading.Event()

    def disturb(request, response):
        if request.path.endswith("000.arrow"):
            wait_until(lambda: len(set(s3.paths)) == 3)
            return Response(status=403) if ending == "failed" else None
        return Response(status=503) if trouble == "503" else ended.wait(60) and None

    s3.hook, s3.paths = disturb, []
    try:
        batches = data.loader(use_torch=False, batch_size=10, window_bytes=30_000).epoch(0)
        if ending == "failed":
            with refused("403"):
                next(batches)
        else:
            wait_until(lambda: len(set(s3.paths)) == 3)
            batches.close()
        # Sooner than the read timeout, which would end a stalled fetch by itself.
        wait_until(lambda: not fetch_threads(), 20)
    finally:
        ended.set()


def test_a_closed_loader_does_not_wait_for_another_s_fetch(s3, open_s3):
    first, second = open_s3(), open_s3()
    s3.hook, s3.paths = lambda request, response: Response(status=503), []
    with first.loader(use_torch=False).epoch(0):
        wait_until(lambda: len(set(s3.paths)) == 3)
        own = set(fetch_threads())
        with second.loader(use_torch=False).epoch(0):
            wait_until(lambda: set(fetch_threads()) - own)
        wait_until(lambda: set(fetch_threads()) == own, 20)


def test_a_process_ends_while_its_loader_waits_for_the_store(s3, tmp_path):
    code = f"""
import time, spark_tensor as st
data = st.open("s3://bucket/data", storage_options={s3.options}, cache_dir="{tmp_path}")
batches = data.loader(use_torch=False).epoch(0)
time.sleep(0.5)
"""
    s3.hook = lambda request, response: request.path.endswith(".arrow") and Response(status=503)
    run_python(code)


def test_the_client_s_settings_are_taken_from_the_environment(s3, tmp_path, monkeypatch):
    monkeypatch.setenv("AWS_ALLOW_HTTP", "true")
    options = {key: value for key, value in s3.options.items() if key != "allow_http"}
    assert len(st.open("s3://bucket/data", storage_options=options, cache_dir=tmp_path)) == 300
