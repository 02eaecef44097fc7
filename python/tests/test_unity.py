"""Tables in a mock of Unity Catalog's REST API. test_services.py runs the real server."""

import copy
import json
import multiprocessing
import pickle
import sys
import time
import types

import pyarrow.compute as pc
import pytest
import small_delta
import spark_tensor as st
from helpers import refused
from s3_server import GuardedS3, parquet_bytes, serving
from spark_tensor._ipc import _handover
from spark_tensor._storage._delta import _unity_server
from spark_tensor._storage._files import _credentials, _retries, _web
from werkzeug.wrappers import Response

import torch

NAME = "uc://main.ml.trips"
IDS = list(range(30))
API = "/api/2.1/unity-catalog"


@pytest.fixture(scope="module")
def s3_server():
    server = GuardedS3()
    for version in range(3):
        for name, contents in small_delta.commit(version).items():
            server.call("PUT", f"/bucket/unity/trips/{name}", contents)
    server.call("PUT", "/bucket/unity/plain/day=1/a.parquet", parquet_bytes([7]))
    yield server
    server.http.shutdown()


@pytest.fixture
def s3(s3_server):
    s3_server.reset()
    s3_server.may_list = "a prefix alone"
    return s3_server


@pytest.fixture
def uc(s3, monkeypatch):
    """A workspace with one `table`. `answers` replaces those to the paths that hold some word."""
    table = {"table_id": "id-1", "table_type": "EXTERNAL", "data_source_format": "DELTA"}
    table["storage_location"] = "s3://bucket/unity/trips"
    uc = types.SimpleNamespace(table=table, name="main.ml.trips", answers={}, asked=[])
    uc.tokens = {"dapi-mine"}

    def vend():
        keys = dict(zip(("access_key_id", "secret_access_key", "session_token"), s3.issue("uc")))
        settings = {"s3_compatible": {"endpoint": s3.endpoint, "region": "us-east-1"}}
        expiry = int(_credentials.time.time() + 3600) * 1000
        return {
            "aws_temp_credentials": keys,
            "expiration_time": expiry,
            "external_location_settings": settings,
        }

    def answer(request):
        for word, found in uc.answers.items():
            if word in request.path:
                return found
        if request.path == "/.well-known/databricks-config":
            return 200, {"oidc_endpoint": f"{uc.url}/oidc", "workspace_id": "1"}
        if request.path == "/oidc/.well-known/oauth-authorization-server":
            return 200, {"authorization_endpoint": uc.url, "token_endpoint": f"{uc.url}/oidc/token"}
        if request.path == "/oidc/token" and request.authorization.password == "client-secret":
            uc.tokens.add(token := f"oauth-{len(uc.asked)}")
            return 200, {"access_token": token, "token_type": "Bearer", "expires_in": 3600}
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if request.path.startswith(API) and token not in uc.tokens:
            return 401, {"error_code": "UNAUTHENTICATED", "message": f"Invalid token {token}"}
        if request.path == f"{API}/tables/{uc.name}":
            return 200, uc.table
        if request.path == f"{API}/temporary-table-credentials":
            assert request.json == {"table_id": "id-1", "operation": "READ"}
            return 200, vend()
        return 404, {"error_code": "NOT_FOUND", "message": "Not found."}

    def handle(request):
        uc.asked.append((request.path, request.headers.get("Authorization")))
        status, body, *headers = answer(request)
        return Response(json.dumps(body), status, *headers)

    monkeypatch.setattr(_retries, "pause", lambda seconds: None)
    with serving(handle) as uc.url:
        monkeypatch.setenv("DATABRICKS_HOST", uc.url + "/?o=1")
        monkeypatch.setenv("DATABRICKS_TOKEN", "dapi-mine\n")
        yield uc


def ids(data):
    return data[:]["id"].tolist()


def expire_after_each_block(s3):
    def hook(request, response):
        rejection = s3.guard(request, response)
        if not rejection and request.range and request.range.ranges[0][0] > 0:
            s3.expire_all()
        return rejection

    s3.hook = hook


def test_a_table_opens_with_the_catalog_s_credentials(uc, s3, open_table):
    data = open_table(NAME)
    assert ids(data) == IDS and set(s3.signers) == {"uc0"} and NAME in repr(data)
    assert ids(open_table(NAME, version=0)) == IDS[:10]
    assert ids(open_table(NAME, filter=pc.field("id") >= 25)) == IDS[25:]
    pickled = pickle.dumps(data)
    assert b"dapi" not in pickled and b"secret" not in pickled and ids(pickle.loads(pickled)) == IDS
    uc.name = "my-catalog.a`b.50%"
    uc.table |= {"data_source_format": "PARQUET", "storage_location": "s3://bucket/unity/plain"}
    assert list(open_table("uc://`my-catalog`.`a``b`.`50%`")) == [{"id": 7, "day": 1}]


def test_the_user_s_own_credentials_win(uc, s3, open_table):
    own = dict(zip(("access_key_id", "secret_access_key", "token"), s3.issue("own")))
    assert ids(open_table(NAME, storage_options=own | {"endpoint": s3.endpoint})) == IDS
    assert set(s3.signers) == {"own0"} and len(uc.asked) == 1


def test_credentials_are_renewed_before_they_expire(uc, s3, open_table, monkeypatch):
    data, start = open_table(NAME), time.time()

    def after(minutes, row):
        clock = types.SimpleNamespace(time=lambda: start + 60 * minutes)
        monkeypatch.setattr(_credentials, "time", clock)
        assert data[row] == {"id": row}
        return s3.signers[-1]

    assert [after(50, 0), after(56, 5), after(100, 10)] == ["uc0", "uc1", "uc1"]
    uc.answers["credentials"] = 500, {}
    assert after(112, 15) == "uc1"
    monkeypatch.setattr(
        _retries, "pause", lambda seconds: len(uc.asked) > 12 and uc.answers.clear()
    )
    assert after(120, 20) == "uc2" and set(s3.rejections) <= {"AccessDenied"}
    uc.answers["credentials"] = 403, {"message": "Revoked."}
    with refused("Revoked", "EXTERNAL USE SCHEMA"):
        after(200, 25)


@pytest.mark.parametrize("start", ["fork", pytest.param("spawn", marks=pytest.mark.deployed)])
def test_a_data_loader_s_worker_renews_them(uc, s3, open_table, start):
    data = open_table(NAME)
    expire_after_each_block(s3)
    workers = {"num_workers": 1, "multiprocessing_context": start, "timeout": 120}
    batches = torch.utils.data.DataLoader(data, 5, **workers)
    assert [row for batch in batches for row in batch["id"].tolist()] == IDS
    assert s3.rejections.count("ExpiredToken") >= 5


def test_run_workers_hands_the_driver_s_login_over(spark, uc, s3, open_table):
    def train(worker):
        import os

        assert "DATABRICKS_TOKEN" not in os.environ
        return [row for batch in worker for row in batch["id"].tolist()]

    def expire_at_the_first_block(request, response):
        if request.range and request.range.ranges[0][0] > 0 and not s3.expired:
            s3.expire_all()
        return s3.guard(request, response)

    data, s3.hook = open_table(NAME), expire_at_the_first_block
    rows = st.run_workers(data, train, num_workers=2, batch_size=5, use_torch=False)
    assert sorted(rows[0] + rows[1]) == IDS and "ExpiredToken" in s3.rejections


def test_google_s_token_is_used(uc, open_table):
    tokens = set()

    def google(request):
        tokens.add(request.headers["Authorization"])
        return Response("<ListBucketResult/>")

    uc.table["storage_location"] = "gs://bucket/trips"
    uc.answers["credentials"] = 200, {"gcp_oauth_token": {"oauth_token": "ya29"}}
    with serving(google) as url, refused("gs://bucket/trips", "no _delta_log"):
        open_table(NAME, storage_options={"base_url": url})
    assert tokens == {"Bearer ya29"}


def test_a_managed_table_has_the_commits_that_the_catalog_has_ratified(uc, open_table, tmp_path):
    folder = small_delta.write(tmp_path / "a b", small_delta.commit(0, ["catalogManaged"]))
    uc.table |= {"table_type": "MANAGED", "storage_location": folder.as_uri()}
    for path in (NAME, folder):
        with refused("catalogManaged", "uc://"):
            open_table(path)
    uc.table["properties"] = {"delta.feature.catalogManaged": "supported"}
    with refused("Only the catalog knows its newest commits", "404"):
        open_table(NAME)

    def ratify(newest, *versions):
        commits = [{"version": v, "file-name": small_delta.staged(v)[0]} for v in versions]
        found = {"metadata": {"table-uuid": "id-1"}, "latest-table-version": newest}
        uc.answers["/delta/v1/catalogs/main/schemas/ml/tables/trips"] = (
            200,
            found | {"commits": commits},
        )

    for version in (1, 2, 3):
        small_delta.write(folder, small_delta.staged(version)[1])
    ratify(1, 1)
    data = open_table(NAME)
    loader = data.loader(batch_size=5, use_torch=False)
    next(iter(loader))
    state, pickled = loader.state_dict(), pickle.dumps(data)
    ratify(2, 2, 1)
    # A file in the log that the catalog has not ratified does not count.
    small_delta.write(folder, small_delta.commit(3))
    assert ids(open_table(NAME)) == IDS and ids(open_table(NAME, version=1)) == IDS[:20]
    assert ids(pickle.loads(pickled)) == IDS[:20]
    resumed = open_table(NAME).loader(batch_size=5, use_torch=False, resume=state)
    assert [row for batch in resumed for row in batch["id"].tolist()] == IDS[5:20]
    with refused("version 3", "newest is 2"):
        open_table(NAME, version=3)
    ratify(2, 2)
    with refused("no whole log for version 2"):
        open_table(NAME)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"table_type": "VIEW"}, "VIEW"),
        ({"table_type": "MATERIALIZED_VIEW"}, "MATERIALIZED_VIEW"),
        ({"data_source_format": "CSV"}, "CSV"),
        ({"securable_kind": "TABLE_DELTA_ICEBERG_MANAGED"}, "pyiceberg"),
        ({"row_filter": {"function_name": "f"}}, "row filter"),
        ({"columns": [{"name": "ssn", "mask": {"function_name": "f"}}]}, "masks on ['ssn']"),
        (
            {"properties": {"delta.coordinatedCommits.commitCoordinator-preview": "uc"}},
            "coordinator",
        ),
        ({"properties": {"partitionMetadataEnabled": "true"}}, "partition metadata"),
        ({"storage_location": None}, "where it is stored"),
    ],
)
def test_a_table_whose_files_are_not_its_rows_is_refused(uc, open_table, change, words):
    uc.table |= change
    with refused(NAME, words):
        open_table(NAME)
    assert len(uc.asked) == 1


def test_each_rejection_names_its_remedy(uc, open_table, monkeypatch):
    for name in ("uc://ml.trips", "uc://a.b.c.d", "uc://a.b.c/part", "uc://a.`b.c"):
        with refused("uc://catalog.schema.table"):
            open_table(name)
    with refused("is a table"):
        open_table([NAME])
    with refused("main.ml.other", "404", "Check the name"):
        open_table("uc://main.ml.other")
    uc.answers["credentials"] = 403, {"message": "Denied."}
    with refused("Denied", "GRANT EXTERNAL USE SCHEMA ON SCHEMA main.ml"):
        open_table(NAME)
    uc.answers["credentials"] = 200, {}
    with refused("gives no credentials"):
        open_table(NAME)
    uc.answers["tables"] = 403, {}
    with refused("USE CATALOG", "USE SCHEMA on main.ml", "SELECT"):
        open_table(NAME)
    uc.answers["tables"] = 500, {"message": "No such bucket."}
    with refused("500: No such bucket"):
        open_table(NAME)
    uc.answers = {}
    with refused("401: Invalid token …", "DATABRICKS_TOKEN"):
        open_table(NAME, storage_options={"uc_token": "stale"})
    monkeypatch.delenv("DATABRICKS_TOKEN")
    monkeypatch.setitem(sys.modules, "databricks", None)
    with refused("DATABRICKS_TOKEN", "UC_HOST", "pip install databricks-sdk"):
        open_table(NAME)


def test_a_worker_s_checkpoint_holds_no_login(uc, open_table, monkeypatch):
    with _handover.handing_over_logins():
        sent = pickle.dumps(open_table(NAME))
    monkeypatch.delenv("DATABRICKS_HOST")
    monkeypatch.delenv("DATABRICKS_TOKEN")
    data = pickle.loads(sent)
    checkpoint = pickle.dumps(data)
    assert b"dapi-mine" in sent and b"dapi-mine" not in checkpoint
    assert ids(pickle.loads(checkpoint)) == ids(copy.deepcopy(data)) == IDS
    worker = multiprocessing.get_context("spawn").Process(target=len, args=(data,))
    worker.start()
    worker.join(60)
    assert worker.exitcode == 0


def test_a_token_goes_to_its_own_host_alone(uc, open_table, monkeypatch):
    others = []
    with serving(
        lambda request: others.append(request.authorization) or Response("{}", 404)
    ) as other:
        uc.answers["tables"] = 307, {}, {"Location": other}
        with refused("redirects to 127.0.0.1"):
            open_table(NAME)
        assert not others
        monkeypatch.setenv("UC_TOKEN", "for-another")
        with refused(other, "404"):
            open_table(NAME, storage_options={"uc_host": other})
        monkeypatch.setenv("UC_HOST", other + API)
        with refused(other, "404"):
            open_table(NAME)
        assert [each and each.token for each in others] == [None, "for-another"]
    # The mock stands for a host that is not this machine.
    monkeypatch.setattr(_web, "is_loopback", lambda url: False)
    uc.asked.clear()
    with refused("unencrypted", "https"):
        open_table(NAME, storage_options={"uc_host": uc.url})
    assert not uc.asked and _unity_server._address("Adb-1.example/") == "https://adb-1.example"


@pytest.mark.deployed
def test_databricks_sdk_gives_profiles_and_oauth(uc, open_table, tmp_path, monkeypatch):
    robot = "client_id = robot\nclient_secret = client-secret"
    profiles = f"[DEFAULT]\nhost = {uc.url}\ntoken = dapi-mine\n[robot]\nhost = {uc.url}\n{robot}"
    (tmp_path / "config").write_text(profiles)
    monkeypatch.delenv("DATABRICKS_HOST")
    monkeypatch.delenv("DATABRICKS_TOKEN")
    with refused("databricks auth login"):
        open_table(NAME)
    monkeypatch.setenv("DATABRICKS_CONFIG_FILE", str(tmp_path / "config"))
    assert ids(open_table(NAME)) == IDS and uc.asked[-1][1] == "Bearer dapi-mine"
    data = open_table(NAME, storage_options={"databricks_profile": "robot"})
    assert uc.asked[-1][1].startswith("Bearer oauth-")
    # A worker with no profile starts with the driver's token, and logs in itself once that expires.
    with _handover.handing_over_logins():
        pickled = pickle.dumps(data)
    (tmp_path / "config").unlink()
    logins = len(uc.tokens)
    assert ids(pickle.loads(pickled)) == IDS and len(uc.tokens) == logins
    uc.tokens.clear()
    assert ids(pickle.loads(pickled)) == IDS and len(uc.tokens) == 1
