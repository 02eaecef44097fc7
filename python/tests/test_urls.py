"""Parquet files on a web server on loopback, which offers more or less of HTTP."""

import contextlib
import json
import pickle
import traceback
import types
import zlib

import pytest
import snapshots
import spark_tensor as st
from helpers import refused
from iceberg_tables import RawTable, field
from s3_server import parquet_bytes, serving
from spark_tensor._storage._files import _access
from werkzeug.wrappers import Response

import torch

IDS = list(range(40))
SIGNATURE = "sig=s3cr%2Bet%3D&x=1"


@contextlib.contextmanager
def web_server():
    """Serves `files` by their exact paths and queries, to GET alone."""
    web = types.SimpleNamespace(files={}, tag='"{}"', ranges=True, sizes=True, asked=[])

    def handle(request):
        target = request.environ["RAW_URI"]
        web.asked.append(request)
        found = web.files.get(target)
        if isinstance(found, str):
            return Response(status=302, headers={"Location": found})
        if request.method != "GET":
            return Response(status=405)
        if found is None:
            return Response(f"No {target} here", 403 if request.query_string else 404)
        headers = {"ETag": web.tag.format(zlib.crc32(found))} if web.tag else {}
        if not (web.ranges and request.range):
            return Response(found if web.sizes else iter([found]), headers=headers)
        start, end = request.range.range_for_length(len(found))
        headers["Content-Range"] = f"bytes {start}-{end - 1}/{len(found)}"
        return Response(found[start:end], 206, headers)

    with serving(handle) as web.url:
        yield web


@pytest.fixture
def web():
    with web_server() as web:
        yield web


@pytest.fixture
def other():
    with web_server() as web:
        yield web


@pytest.mark.parametrize("tag", ['"{}"', 'W/"{}"', None])
@pytest.mark.parametrize("ranges", [True, False])
def test_a_file_opens_whatever_the_server_offers(web, open_table, tmp_path, tag, ranges):
    web.tag, web.ranges, web.files["/a.parquet"] = tag, ranges, parquet_bytes(IDS)
    data = open_table(f"{web.url}/a.parquet")
    assert data[:]["id"].tolist() == IDS
    (tmp_path / "a.parquet").write_bytes(web.files["/a.parquet"])
    assert data._store.index.identity == open_table(tmp_path / "a.parquet")._store.index.identity
    assert ranges or len(web.asked) == 2


@pytest.mark.parametrize("tag", ['"{}"', 'W/"{}"', None])
def test_a_file_that_changes_is_refused(web, open_table, tag):
    web.tag, web.files["/a.parquet"] = tag, parquet_bytes(IDS)
    data = open_table(f"{web.url}/a.parquet")
    web.files["/a.parquet"] = web.files["/a.parquet"][::-1] + (b"" if tag else b"longer")
    with refused("a.parquet", "has changed"):
        data[0]


def test_a_signature_is_sent_and_shown_nowhere(web, open_table):
    path = "/refs%2Fmain/a%2Bb%20c.parquet"
    web.files[f"{path}?{SIGNATURE}"] = web.files[f"{path}?sig=other"] = parquet_bytes(IDS)
    data = open_table(f"{web.url.replace('//', '//me:s3cr3t@')}{path}?{SIGNATURE}#fragment")
    assert data[0] == {"id": 0} and pickle.loads(pickle.dumps(data))[1] == {"id": 1}
    assert web.asked[-1].authorization.password == "s3cr3t"
    loader = data.loader(use_torch=False)
    shown = [repr(data), json.dumps(loader.state_dict()), data._store.index.key(0)]
    again, web.asked = open_table(f"{web.url}{path}?sig=other"), []
    assert again[0] == {"id": 0} and not web.asked
    del web.files[f"{path}?{SIGNATURE}"]
    missing = f"{web.url}/b.parquet?{SIGNATURE}"
    for fail in (lambda: data[39], lambda: open_table(missing), lambda: open_table([missing])):
        with pytest.raises(st.TensorError, match="403") as raised:
            fail()
        shown += traceback.format_exception(raised.value)
    assert "s3cr" not in "".join(shown)


def test_redirects_lists_and_names_with_no_extension(web, open_table):
    web.files = {
        "/x/a.parquet?sig=1": parquet_bytes(IDS[:20]),
        "/blob?id=7": parquet_bytes(IDS[20:]),
    }
    web.files |= {"/y/b.parquet": f"{web.url}/blob?id=7", "/x/a%2Bb.parquet": parquet_bytes([-1])}
    assert open_table(f"{web.url}/blob?id=7")[:]["id"].tolist() == IDS[20:]
    paths = ["/y/b.parquet", "/x/a.parquet?sig=1", "/x/a%2Bb.parquet"]
    data = open_table([web.url + path for path in paths])
    assert "sig" not in repr(data)
    workers = {"num_workers": 1, "multiprocessing_context": "fork", "timeout": 60}
    (batch,) = torch.utils.data.DataLoader(data, 50, **workers)
    assert batch["id"].tolist() == [-1, *IDS]


@pytest.mark.parametrize("name", ["a.parquet", "download"])
@pytest.mark.parametrize("user", ["", "me:s3cr3t@"])
def test_no_redirect_takes_a_header_to_another_host(web, other, open_table, user, name):
    away = [f"/{name}/snapshot.json", f"/{name}/_delta_log"] if user else []
    web.files = dict.fromkeys(away, f"{other.url}/login") | {f"/{name}": "/moved"}
    web.files["/moved"] = f"{other.url}/first?sig=1"
    other.files = {"/first?sig=1": "/blob", "/blob": parquet_bytes(IDS), "/login": "/form"}
    headers = {} if user else {"Authorization": "Bearer s3cr3t", "X-Api-Key": "s3cr3t"}
    url = f"{web.url.replace('//', '//' + user)}/{name}"
    data = open_table(url, storage_options={"default_headers": headers})
    # The first signature expires.
    web.files["/moved"] = f"{other.url}/first?sig=2"
    other.files["/first?sig=2"] = other.files.pop("/first?sig=1")
    assert data[:]["id"].tolist() == IDS
    assert all(request.authorization for request in web.asked)
    assert not any(each.authorization or "s3cr3t" in str(each.headers) for each in other.asked)


@pytest.mark.parametrize("form", ["file", "list", "snapshot"])
def test_no_redirect_shows_a_signature_to_another_host(web, other, open_table, tmp_path, form):
    folder = snapshots.write(tmp_path / "s", [20, 20])
    (folder / "a.parquet").write_bytes(parquet_bytes(IDS))
    for file in filter(lambda each: each.is_file(), folder.rglob("*")):
        path = f"/s/{file.relative_to(folder)}"
        web.files[f"{path}?{SIGNATURE}"] = f"/moved{path}?{SIGNATURE}"
        web.files[f"/moved{path}?{SIGNATURE}"] = other.url + path
        other.files[path] = file.read_bytes()
    url = f"{web.url}/s/{'' if form == 'snapshot' else 'a.parquet'}?{SIGNATURE}"
    assert open_table([url] if form == "list" else url)[:]["id"].tolist() == IDS
    assert other.asked and not any("s3cr" in str(each.headers) for each in other.asked)


def test_a_file_s_name_is_never_taken_for_a_url(web, other, open_table, tmp_path):
    snapshot = {"snapshot-id": 1, "manifest-list": f"{web.url}/{other.url}/list.avro"}
    metadata = RawTable(tmp_path / "t", [field(1, "id", "long")]).metadata
    metadata |= {"location": f"{web.url}/t", "snapshots": [snapshot], "current-snapshot-id": 1}
    web.files["/t/1.metadata.json"] = json.dumps(metadata).encode()
    with refused("list.avro"):
        open_table(f"{web.url}/t/1.metadata.json")
    assert not other.asked


def test_a_snapshot_opens_with_one_signature_for_all_its_files(web, open_table, tmp_path):
    folder = snapshots.write(tmp_path / "snapshot", [5, 5])
    for file in filter(lambda each: each.is_file(), folder.rglob("*")):
        web.files[f"/s/{file.relative_to(folder)}?{SIGNATURE}"] = file.read_bytes()
    # The folder's own page is of no concern.
    web.files[f"/s?{SIGNATURE}"], web.ranges = b"<html>", False
    options = {"default_headers": {"Authorization": "Bearer mine"}}
    assert open_table(f"{web.url}/s/?{SIGNATURE}", storage_options=options)[9]["id"] == 9
    assert {request.headers["Authorization"] for request in web.asked} == {"Bearer mine"}
    assert "/s" not in {request.path for request in web.asked}


def test_a_public_file_on_a_store_s_host_needs_no_credentials(monkeypatch):
    def head(method, url, proxy):
        return types.SimpleNamespace(status=200 if "public" in url else 403)

    monkeypatch.setattr(_access._web, "request", head)
    for name, store in [
        ("public.parquet", ""),
        ("own.parquet?sig=1", ""),
        ("own.parquet", "AZURE_"),
    ]:
        assert _access.Access(f"https://a.blob.core.windows.net/c/{name}", {})._store() == store


def test_what_is_no_parquet_file_is_refused(web, open_table):
    web.files = {
        "/page": b"<html>",
        "/page.parquet": b"<html>" * 9,
        "/a.parquet": parquet_bytes(IDS),
    }
    for name in ("page", "missing.parquet", "*.parquet"):
        with refused(f"{web.url}/{name}", "is missing, or is no Parquet file", "list"):
            open_table(f"{web.url}/{name}")
    with refused("page.parquet", "cannot be read"):
        open_table(f"{web.url}/page.parquet")
    with refused("no versions"):
        open_table(f"{web.url}/a.parquet", version=1)
    with refused("['token']", "default_headers"):
        open_table(f"{web.url}/a.parquet", storage_options={"token": "x"})
    web.ranges = web.sizes = False
    with refused("a.parquet", "does not tell its size", "Download it"):
        open_table(f"{web.url}/a.parquet")
