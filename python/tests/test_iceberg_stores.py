"""Iceberg tables in object stores: their settings, vended credentials, and where files may lie."""

import copy
import json
import multiprocessing
import pickle
import time
import traceback
import types

import pyarrow as pa
import pytest
import spark_tensor as st
from iceberg_tables import RawTable, field, rows_of
from pyiceberg.catalog.rest import RestCatalog
from pyiceberg.catalog.sql import SqlCatalog
from pyspark.serializers import CloudPickleSerializer
from s3_server import GuardedS3, serving
from spark_tensor._ipc import _handover
from spark_tensor._storage._files import _retries
from spark_tensor._storage._iceberg._file_io import FileIoSettings
from werkzeug.wrappers import Response

import torch

IDS = list(range(12))


def keys(key, secret, token):
    named = {"s3.access-key-id": key, "s3.secret-access-key": secret, "s3.session-token": token}
    return {name: value for name, value in named.items() if value}


@pytest.fixture(scope="module")
def lake():
    """A table whose data files are in another bucket, and their server."""
    s3 = GuardedS3()
    s3.call("PUT", "/other")
    s3.hook, s3.place = None, {"s3.endpoint": s3.endpoint, "s3.region": "us-east-1"}
    settings = s3.place | keys("test", "test", None)
    with SqlCatalog(
        "c", uri="sqlite:///:memory:", warehouse="s3://bucket/w", **settings
    ) as catalog:
        catalog.create_namespace("db")
        elsewhere = {"write.data.path": "s3a://other/a%20b"}
        table = catalog.create_table("db.t", pa.schema([("id", pa.int64())]), properties=elsewhere)
        for first in (0, 4, 8):
            table.append(pa.table({"id": range(first, first + 4)}))
        yield s3, table
    s3.http.shutdown()


@pytest.fixture
def s3(lake):
    lake[0].reset()
    lake[0].keys["test"] = "test", None
    return lake[0]


@pytest.fixture
def rest(lake, s3):
    """A REST catalog of that table, which vends new keys at each load."""
    state = types.SimpleNamespace(loads=0, statuses=[], config={})

    def handle(request):
        if request.path == "/v1/config":
            return Response('{"defaults": {}, "overrides": {}}')
        assert request.path == "/v1/namespaces/db/tables/t"
        assert request.headers["Authorization"] == "Bearer secret-of-catalog"
        if state.statuses:
            return Response("secret-in-answer", state.statuses.pop())
        state.loads += 1
        vended = {"prefix": "s3://", "config": keys(*s3.issue("vended")) | state.config}
        answer = {"metadata-location": lake[1].metadata_location, "config": s3.place}
        answer["metadata"] = lake[1].metadata.model_dump(mode="json")
        return Response(json.dumps(answer | {"storage-credentials": [vended]}))

    with serving(handle) as address:
        state.catalog = RestCatalog("rest", uri=address, token="secret-of-catalog")
        yield state


def ids(data):
    return [row["id"] for row in rows_of(data)]


def test_a_table_brings_its_storage_settings_and_options_override_them(lake, s3, open_table):
    table = lake[1]
    assert ids(pickle.loads(pickle.dumps(open_table(table)))) == IDS
    assert set(s3.signers) == {"test"}
    key, secret, _ = s3.issue("own", temporary=False)
    s3.signers.clear()
    own = {"aws_access_key_id": key, "aws_secret_access_key": secret}
    assert ids(open_table(table, storage_options=own)) == IDS and set(s3.signers) == {key}
    assert ids(open_table(table.metadata_location, storage_options=s3.options)) == IDS
    with pytest.raises(st.TensorError, match="only its catalog knows"):
        open_table(table.location(), storage_options=s3.options)


def test_a_filter_touches_no_other_file(lake, s3, open_table):
    s3.paths.clear()
    assert ids(open_table(lake[1], filter=[("id", ">", 8)])) == [9, 10, 11]
    assert len({path for path in s3.paths if path.endswith(".parquet")}) == 1


def test_vended_credentials_are_renewed_when_they_are_rejected(rest, s3, open_table):
    data = open_table(rest.catalog.load_table("db.t"))
    assert data[0] == {"id": 0} and rest.loads == 1
    s3.expire_all()
    assert ids(data) == IDS and rest.loads == 2
    assert "secret" not in repr(data) + repr(data._address)


def test_credentials_past_their_expiry_are_not_tried(rest, s3, open_table):
    rest.config = {"s3.session-token-expires-at-ms": str(int(1000 * time.time()))}
    table, rest.config = rest.catalog.load_table("db.t"), {}
    s3.expire_all()
    assert ids(open_table(table)) == IDS and not s3.rejections


def test_a_catalog_s_outage_is_waited_out_and_its_refusal_shows_no_secret(
    rest, s3, open_table, monkeypatch
):
    monkeypatch.setattr(_retries, "pause", lambda _: None)
    data = open_table(rest.catalog.load_table("db.t"))
    s3.expire_all()
    rest.statuses = [503, 500, 429]
    assert data[0] == {"id": 0} and not rest.statuses
    s3.expire_all()
    rest.statuses = [403] * 9
    with pytest.raises(st.TensorError, match="credentials of db.t failed with Forbidden") as caught:
        data[11]
    assert "secret-" not in "".join(traceback.format_exception(caught.value))


def test_a_forked_worker_renews_them(rest, s3, open_table):
    data = open_table(rest.catalog.load_table("db.t"))
    s3.expire_all()
    workers = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 120}
    batches = torch.utils.data.DataLoader(data, 4, **workers)
    assert [row for batch in batches for row in batch["id"].tolist()] == IDS


def test_only_a_pickle_for_a_worker_holds_credentials(rest, s3, open_table, monkeypatch):
    def elsewhere(pickled):
        monkeypatch.setattr(_handover, "_received", {})
        return pickle.loads(pickled)

    table = rest.catalog.load_table("db.t")
    secrets = [table.io.properties[name] for name in keys("a", "b", "c")] + ["secret-of-catalog"]
    data = open_table(table)
    assert ids(copy.deepcopy(data)) == IDS
    on_worker = elsewhere(CloudPickleSerializer().dumps(data))
    s3.expire_all()
    assert ids(on_worker) == IDS and rest.loads > 1
    for checkpoint in map(pickle.dumps, (data, on_worker)):
        assert not any(secret.encode() in checkpoint for secret in secrets)
        with pytest.raises(st.TensorError, match="db.t is from a pickle.*storage_options"):
            len(elsewhere(checkpoint))
    key, secret, _ = s3.issue("own", temporary=False)
    own = {"access_key_id": key, "secret_access_key": secret}
    assert ids(elsewhere(pickle.dumps(open_table(table, storage_options=own)))) == IDS
    worker = multiprocessing.get_context("spawn").Process(target=len, args=(data,))
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_a_pickle_keeps_the_store_s_address_and_no_secret_in_it(monkeypatch):
    properties = {
        "adls.connection-string": "AccountName=a;AccountKey=s3cr3t;BlobEndpoint=http://h/a",
        "adls.sas-token.a.dfs.core.windows.net": "s3cr3t",
        "gcs.oauth2.token": "s3cr3t",
        "s3.proxy-uri": "http://me:s3cr3t@proxy",
        "s3.sse.key": "s3cr3t",
    }
    pickled = pickle.dumps(settings_of(properties))
    assert b"s3cr3t" not in pickled
    monkeypatch.setattr(_handover, "_received", {})
    found = pickle.loads(pickled).options("abfss", "box", {"account_key": "k"})
    assert found == {"account_name": "a", "endpoint": "http://h/a", "account_key": "k"}
    public = pickle.loads(pickle.dumps(settings_of({"s3.region": "r", "s3.sse.type": "kms"})))
    assert public.options("s3", "b", {}) == {"region": "r"}


@pytest.mark.deployed
def test_run_workers_renews_them(spark, rest, s3, open_table):
    def train(worker):
        return [row for batch in worker.epoch(0) for row in batch["id"].tolist()]

    data = open_table(rest.catalog.load_table("db.t"))
    s3.expire_all()
    rows = st.run_workers(data, train, num_workers=2, batch_size=3, use_torch=False)
    assert sorted(row for own in rows for row in own) == IDS and rest.loads > 1


def test_a_remote_table_reaches_nothing_outside_its_store(s3, open_table, tmp_path):
    table = RawTable(tmp_path / "t", [field(1, "id", "long")])
    file = table.data({"id": [1]})
    s3.hook = None

    def refused(path, location, words):
        table.manifests.clear()
        table.commit(file | {"file_path": path})
        # The list of manifests stays on this machine, so the remote snapshot names its manifest.
        name = table.manifests[0][0].rpartition("/")[2]
        snapshot = {"snapshot-id": 1, "manifests": [f"s3://bucket/raw/{name}"]}
        moved = {"location": location, "snapshots": [snapshot], "current-snapshot-id": 1}
        (table.folder / "x.metadata.json").write_text(json.dumps(table.metadata | moved))
        s3.upload(table.folder, "raw")
        with pytest.raises(st.TensorError, match=f"{words}, outside the table's store"):
            open_table("s3://bucket/raw/x.metadata.json", storage_options=s3.options)

    local = file["file_path"]
    for path in (local, f"file://{local}", f"FILE:{local}", f"dbfs:{local}", "001.parquet"):
        refused(path, "s3://bucket/raw", "on this machine")
    refused(local, str(table.folder), "on this machine")
    refused(f"{s3.endpoint}/bucket/raw/001.parquet", "s3://bucket/raw", s3.endpoint)
    no_bucket = f"{s3.endpoint.replace('http', 's3')}#"
    refused(f"{no_bucket}/001.parquet", "s3://bucket/raw", no_bucket)


def settings_of(properties):
    io, catalog = types.SimpleNamespace(properties=properties), None
    return FileIoSettings(types.SimpleNamespace(io=io, catalog=catalog, name=lambda: ("db", "t")))


def options_of(properties, scheme, host, **given):
    options = settings_of(properties).options(scheme, host, given)
    credential = options.pop("credential_provider", dict)()
    return options | {key: value for key, value in credential.items() if value}


def test_each_store_s_properties_become_obstore_s():
    account = "box@acct.dfs.core.windows.net"
    tokens = {
        f"adls.sas-token.{name}.dfs.core.windows.net": f"?sig={name}" for name in ("x", "acct")
    }
    assert options_of(tokens, "abfss", account) == {"sas_token": "sig=acct"}
    connection = {"adls.connection-string": "AccountName=a;AccountKey=k==;BlobEndpoint=http://h/a;"}
    expected = {"account_name": "a", "access_key": "k==", "endpoint": "http://h/a"}
    assert options_of(connection, "abfss", "box") == expected
    principal = {"adls.tenant-id": "t", "adls.client-id": "c", "adls.client-secret": "s"}
    expected = {"tenant_id": "t", "client_id": "c", "client_secret": "s"}
    assert options_of(principal, "abfss", account) == expected
    assert options_of(principal, "abfss", account, account_key="k") == {"account_key": "k"}
    google = {"gcs.oauth2.token": "t", "gcs.service.host": "http://h", "s3.region": "r"}
    assert options_of(google, "gs", "b") == {"token": "t", "base_url": "http://h"}
    amazon = {"s3.endpoint": "h", "s3.force-virtual-addressing": "true", "client.region": "r"}
    expected = {"endpoint": "https://b.h", "virtual_hosted_style_request": True, "aws_region": "o"}
    assert options_of(amazon, "s3", "b", aws_region="o") == expected
    assert options_of({"s3.anonymous": "True"}, "s3", "b") == {"skip_signature": True}
    with pytest.raises(st.TensorError, match="by s3.signer.*storage_options"):
        options_of({"s3.signer": "S3V4RestSigner"}, "s3", "b")
