"""Azurite and the open-source Unity Catalog server, both on loopback. `bin/test --all` installs them."""

import base64
import contextlib
import hashlib
import hmac
import json
import os
import re
import subprocess
import threading
import traceback
import types
from pathlib import Path
from urllib.parse import urlencode

import pyarrow.compute as pc
import pytest
import small_delta
import snapshots
import spark_tensor as st
from conftest import QUICK_START, ROOT
from helpers import refused
from obstore.store import AzureStore
from s3_server import GuardedS3, parquet_bytes, serving
from snapshots import batch_ids, sorted_ids
from spark_tensor._storage._files import _web
from werkzeug.wrappers import Response

import torch

pytestmark = pytest.mark.deployed
INSTALLED = ROOT / ".venv/services"
KEY = base64.b64encode(b"a key for tests").decode()
ABFSS = "abfss://lake@account.dfs.core.windows.net"


@contextlib.contextmanager
def running(command, **options):
    """Starts a server, and gives the address that it prints."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes, **options) as process:
        try:
            lines = []
            while not (
                found := re.search(r"listens on (http://127\.0\.0\.1:\d+)", "".join(lines[-1:]))
            ):
                lines.append(process.stdout.readline())
                assert lines[-1], "".join(lines)
            threading.Thread(target=process.stdout.read, daemon=True).start()
            yield found[1]
        finally:
            process.kill()


def installed(name):
    assert (INSTALLED / name).exists(), "Run bin/test --prepare."
    return INSTALLED / name


def sas(permissions="rl", expiry="2099-01-01", whole_account=False):
    """Signs as Azure's version 2019-12-12 does, for the container or for the account."""
    query = {"sv": "2019-12-12", "sp": permissions, "se": f"{expiry}T00:00:00Z"}
    if whole_account:
        query |= {"ss": "b", "srt": "sco"}
        signed = ["account", permissions, "b", "sco", "", query["se"], "", "", query["sv"], ""]
    else:
        query["sr"] = "c"
        signed = [permissions, "", query["se"], "/blob/account/lake", "", "", "", query["sv"], "c"]
        signed += [""] * 6
    digest = hmac.digest(base64.b64decode(KEY), "\n".join(signed).encode(), hashlib.sha256)
    return urlencode(query | {"sig": base64.b64encode(digest)})


def ids(data):
    return data[:]["id"].tolist()


@pytest.fixture(scope="module")
def azure(tmp_path_factory):
    folder = tmp_path_factory.mktemp("azure")
    command = ["node", installed("node_modules/azurite/dist/src/blob/main.js"), "--silent"]
    command += ["--blobHost=127.0.0.1", "--blobPort=0", "--disableTelemetry"]
    command += ["--inMemoryPersistence", "--skipApiVersionCheck"]
    environment = os.environ | {"AZURITE_ACCOUNTS": f"account:{KEY}"}
    with running(command, cwd=folder, env=environment) as url:
        url += "/account"
        create = f"{url}/lake?restype=container&{sas('wc', whole_account=True)}"
        assert _web.request("PUT", create).status == 201
        options = {"account_name": "account", "endpoint": url}
        store = AzureStore("lake", account_key=KEY, client_options={"allow_http": True}, **options)
        local = snapshots.write(folder / "snapshot", [50] * 4)
        files = {f"snapshot/{f.relative_to(local)}": f.read_bytes() for f in local.rglob("*.*")}
        for version in range(3):
            files |= {f"delta/{name}": each for name, each in small_delta.commit(version).items()}
        for day in (1, 2):
            files[f"a b#1/t.parquet/day={day}/é.parquet"] = parquet_bytes([day])
            # Hadoop marks folders with empty files.
            files |= {f"a b#1/t.parquet/day={day}": b"", "a b#1/t.parquet": b"", "a b#1": b""}
        for name, contents in files.items():
            store.put(name, contents)
        yield types.SimpleNamespace(url=url, options=options, local=local, store=store)


@pytest.mark.parametrize("root", ["az://lake", ABFSS])
@pytest.mark.parametrize("secret", [{"account_key": KEY}, {"sas_token": sas()}], ids=["key", "sas"])
def test_every_format_opens_in_azure(azure, open_table, root, secret):
    def opened(path, **more):
        path = f"{root}/{path}" if isinstance(path, str) else [f"{root}/{each}" for each in path]
        return open_table(path, storage_options=azure.options | secret, **more)

    order = {"shuffle_seed": 1, "batch_size": 16, "use_torch": False}
    assert batch_ids(opened("snapshot").loader(**order)) == batch_ids(
        st.open(azure.local).loader(**order)
    )
    assert ids(opened("delta")) == list(range(30)) and len(opened("delta", version=0)) == 10
    assert list(opened("a b#1/t.parquet")) == [{"id": 1, "day": 1}, {"id": 2, "day": 2}]
    files = [f"a b#1/t.parquet/day={day}/é.parquet" for day in (1, 2)]
    for path in ("a b#1/t.parquet/day=*/*.parquet", "a b#1/**/é.parquet", "a b#1/*", files):
        assert ids(opened(path)) == [1, 2]
    assert ids(opened(files[1])) == [2]
    with refused("missing or empty"):
        opened("nothing")


def test_azure_s_variables_serve_a_forked_worker(azure, open_table, monkeypatch):
    for name, value in (azure.options | {"account_key": KEY}).items():
        monkeypatch.setenv(f"AZURE_STORAGE_{name.upper()}", value)
    workers = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
    batches = torch.utils.data.DataLoader(open_table("az://lake/snapshot"), 100, **workers)
    assert sorted_ids(batch_ids(batches)) == list(range(200))


def test_a_signature_for_reading_alone_opens_a_file(azure, open_table, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", "b2YgYW5vdGhlciBhY2NvdW50")
    options = azure.options | {"sas_token": sas("r")}
    assert len(open_table(f"{ABFSS}/delta/part-1.parquet", storage_options=options)) == 10
    assert len(open_table(f"{azure.url}/lake/delta/part-1.parquet?{sas('r')}")) == 10
    assert len(open_table(f"{azure.url}/lake/snapshot?{sas('r')}")) == 200
    with refused("403", "no right to list"):
        open_table(f"{ABFSS}/delta", storage_options=options)


def test_azure_s_refusals_are_clear(azure, open_table):
    expired = sas(expiry="2020-01-01")
    for path, options in [
        (f"{ABFSS}/delta", azure.options | {"sas_token": expired}),
        (f"{ABFSS}/delta", azure.options | {"account_key": "d3Jvbmc="}),
        (f"{azure.url}/lake/delta/part-1.parquet?{expired}", None),
    ]:
        with pytest.raises(st.TensorError, match="403") as raised:
            open_table(path, storage_options=options)
        assert expired[-20:] not in "".join(traceback.format_exception(raised.value))
    options = azure.options | {"account_key": KEY}
    with refused("az://other/delta", "ContainerNotFound"):
        open_table("az://other/delta", storage_options=options)
    azure.store.put("changing.parquet", parquet_bytes([1]))
    data = open_table("az://lake/changing.parquet", storage_options=options)
    azure.store.put("changing.parquet", parquet_bytes([2]))
    with refused("has changed"):
        data[0]


def test_a_catalog_s_expired_signature_is_replaced(azure, open_table):
    tokens = [sas(), sas(expiry="2020-01-01")]

    def catalog(request):
        table = {"table_id": "1", "table_type": "EXTERNAL", "data_source_format": "DELTA"}
        if request.method == "GET":
            return Response(json.dumps(table | {"storage_location": f"{ABFSS}/delta"}))
        return Response(json.dumps({"azure_user_delegation_sas": {"sas_token": tokens.pop()}}))

    with serving(catalog) as url:
        data = open_table("uc://a.b.c", storage_options={"uc_host": url, "endpoint": azure.url})
    assert ids(data) == list(range(30)) and not tokens


@pytest.fixture(scope="module")
def unity(tmp_path_factory):
    """The server with authorization on. It vends fixed keys for a bucket on loopback."""
    folder, s3 = tmp_path_factory.mktemp("unity"), GuardedS3()
    settings = {"server.env": "test", "server.authorization": "enable"}
    settings |= {"server.external-local-roots": (folder / "external").as_uri()}
    settings |= {"storage-root.tables": (folder / "managed").as_uri()}
    settings |= {"s3.bucketPath.0": "s3://bucket", "s3.region.0": "us-east-1"}
    settings |= zip(("s3.accessKey.0", "s3.secretKey.0", "s3.sessionToken.0"), s3.issue("uc"))
    lines = "".join(f"{name}={value}\n" for name, value in settings.items())
    small_delta.write(folder, {"etc/conf/server.properties": lines.encode()})
    command = ["java", *QUICK_START]
    command += ["-cp", installed("unity-catalog.classpath").read_text()]
    command += [Path(__file__).with_name("services") / "LoopbackCatalog.java"]
    with running(command, cwd=folder) as url:
        token = (folder / "admin-token").read_text()

        def post(path, body):
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            address = f"{url}/api/2.1/unity-catalog/{path}"
            answer = _web.request("POST", address, headers, json.dumps(body).encode())
            assert answer.status == 200, answer.body
            return json.loads(answer.body)

        post("catalogs", {"name": "main"})
        post("schemas", {"name": "m-l", "catalog_name": "main"})
        options = {"uc_host": url, "uc_token": token, "endpoint": s3.endpoint}
        yield types.SimpleNamespace(post=post, options=options, folder=folder, s3=s3)
    s3.http.shutdown()


def test_the_real_catalog_s_external_tables_open(unity, open_table):
    def created(name, form, location):
        column = {"name": "id", "type_name": "LONG", "type_text": "bigint", "position": 0}
        table = {
            "catalog_name": "main",
            "schema_name": "m-l",
            "name": name,
            "table_type": "EXTERNAL",
        }
        table["columns"] = [column | {"type_json": json.dumps(small_delta.ID)}]
        unity.post("tables", table | {"data_source_format": form, "storage_location": location})
        return f"uc://main.`m-l`.{name}"

    for name, contents in (small_delta.commit(0) | small_delta.commit(1)).items():
        unity.s3.call("PUT", f"/bucket/real/{name}", contents)
    options = {"storage_options": unity.options}
    remote = created("remote", "DELTA", "s3://bucket/real")
    assert ids(open_table(remote, filter=pc.field("id") > 7, **options)) == list(range(8, 20))
    assert len(open_table(remote, version=0, **options)) == 10 and set(unity.s3.signers) == {"uc0"}
    local = small_delta.write(unity.folder / "external/a b", {"a.parquet": parquet_bytes([3])})
    assert ids(open_table(created("local", "PARQUET", local.as_uri()), **options)) == [3]
    with refused("CSV"):
        open_table(created("text", "CSV", "s3://bucket/text"), **options)
    with refused("404", "Check the name"):
        open_table("uc://main.`m-l`.missing", **options)
    with refused("401", "uc_token"):
        open_table(remote, storage_options={"uc_host": unity.options["uc_host"]})


def test_the_real_catalog_s_unpublished_commits_are_read(unity, open_table):
    schema = "delta/v1/catalogs/main/schemas/m-l"
    staging = unity.post(f"{schema}/staging-tables", {"name": "managed"})
    protocol, folder = staging["required-protocol"], Path(staging["location"].removeprefix("file:"))
    properties = {name: value or "x" for name, value in staging["required-properties"].items()}
    small_delta.write(folder, small_delta.commit(0, protocol["reader-features"], properties))
    table = {"name": "managed", "table-type": "MANAGED", "location": staging["location"]}
    table |= {"columns": {"type": "struct", "fields": [small_delta.ID]}, "protocol": protocol}
    unity.post(
        f"{schema}/tables", table | {"properties": properties, "last-commit-timestamp-ms": 1}
    )

    def opened(**more):
        return open_table("uc://main.`m-l`.managed", storage_options=unity.options, **more)

    for version in (1, 2):
        name, files = small_delta.staged(version)
        small_delta.write(folder, files)
        assert len(opened()) == 10 * version
        commit = {"version": version, "timestamp": 1 + version, "file-name": name, "file-size": 1}
        update = {"action": "add-commit", "commit": commit | {"file-modification-timestamp": 1}}
        same = {"type": "assert-table-uuid", "uuid": staging["table-id"]}
        unity.post(f"{schema}/tables/managed", {"requirements": [same], "updates": [update]})
    assert ids(opened()) == list(range(30)) and len(opened(version=1)) == 20
