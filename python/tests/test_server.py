"""The server's limits and errors, on a heap of 1 GB, with models that need neither torch nor Spark."""

import hashlib
import http.client
import io
import json
import re
import select
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import onnx
import pytest
from helpers import serving
from PIL import Image

pytestmark = pytest.mark.jvm
INFER = "/v2/models/m/infer"
RAW = {"Inference-Header-Content-Length": "0"}


def column_spec(name, dtype, *shape):
    return {"name": name, "dtype": dtype, "shape": shape}


def save(folder, graph, inputs, features, output, steps=()):
    text = f'<ir_version: 8, opset_import: ["" : 18]> m {graph}'
    weights = onnx.parser.parse_model(text).SerializeToString()
    (folder / "model.onnx").write_bytes(weights)
    manifest = {"version": 1, "inputs": inputs, "steps": steps, "features": features}
    manifest |= {"outputs": [output], "weights": "ONNX", "blockClass": ""}
    manifest["sha256"] = hashlib.sha256(weights).hexdigest()
    (folder / "manifest.json").write_text(json.dumps(manifest))
    return folder


def save_identity_model(folder):
    x = [column_spec("x", "float32", 2)]
    graph = "(float[n,2] x) => (float[n,2] y) { y = Identity(x) }"
    return save(folder, graph, x, x, column_spec("y", "float32", 2))


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with serving(save_identity_model(tmp_path_factory.mktemp("echo"))) as (address, _):
        yield address


def post(address, body, headers=None, path=INFER):
    with closing(http.client.HTTPConnection(address, timeout=30)) as connection:
        connection.request("POST", path, body, headers or {})
        return parse_response(connection.getresponse())


def parse_response(response):
    """Returns the status and the error, or else the first output's data."""
    body = response.read()
    if response.status != 200:
        assert response.getheader("Content-Type") == "application/json" and len(body) < 2500
        error = json.loads(body)["error"]
        assert not re.search(r"tensor_|Tensor|java|Json|`|keepUnknown|[cC]ast|[iI]mpute", error)
        return response.status, error
    length = response.getheader("Inference-Header-Content-Length")
    if length:
        return 200, np.frombuffer(body[int(length) :], "f4").tolist()
    return 200, json.loads(body)["outputs"][0]["data"]


def request(rows=1, **changes):
    given = {"name": "x", "datatype": "FP32", "shape": [rows, 2], "data": [1, 2] * rows}
    return json.dumps({"inputs": [given | changes]}, separators=(",", ":")).encode()


def connect(address, sent):
    host, number = address.split(":")
    client = socket.create_connection((host, int(number)), 30)
    client.sendall(sent)
    return client


def start_upload(address, declared, sent):
    head = f"POST {INFER} HTTP/1.1\r\nHost: a\r\nContent-Length: {declared}\r\n\r\n"
    return connect(address, head.encode() + sent)


def read_response(client):
    with closing(http.client.HTTPResponse(client)) as response:
        response.begin()
        return parse_response(response)


def test_small_chunked_requests_are_all_answered(server):
    with ThreadPoolExecutor(4) as clients:
        answers = list(clients.map(lambda _: post(server, iter([request()])), range(200)))
    assert answers == [(200, [1, 2])] * 200


def test_only_bytes_that_have_arrived_count(server):
    padded = request() + b" " * (40 << 20)
    with start_upload(server, 64 << 20, b"{"):
        assert [post(server, padded)[0] for _ in range(2)] == [200, 200]
        with start_upload(server, 64 << 20, padded):
            assert post(server, padded)[0] == 429
            assert post(server, request())[0] == 200


@pytest.mark.deployed
def test_a_client_that_stalls_or_trickles_is_dropped_and_one_that_waits_is_not(tmp_path):
    with (
        serving(save_identity_model(tmp_path), "--max-wait-ms", "11000") as (address, _),
        start_upload(address, len(request()), request()) as waiting,
        start_upload(address, 1000, b"{") as stalled,
        start_upload(address, 1000, b"{") as trickling,
    ):
        for _ in range(40):
            if select.select([trickling], [], [], 0.5)[0]:
                break
            trickling.sendall(b" ")
        assert [read_response(each)[0] for each in (trickling, stalled, waiting)] == [408, 408, 200]


@pytest.mark.parametrize(
    ("around", "status"),
    [
        (b'{"parameters":{"a":[%s{}]},' + request()[1:], 200),
        (b'{"unknown":[%s{}],' + request()[1:], 200),
        (request()[:-3] + b',"parameters":{"a":[%s{}]}}]}', 200),
        (b'{"inputs":[%s{}]}', 400),
        (b'{"outputs":[%s{}],' + request()[1:], 400),
        (b'{"id":[%s{}],' + request()[1:], 400),
    ],
    ids=["parameters", "unknown", "an input's parameters", "inputs", "outputs", "id"],
)
def test_millions_of_objects_take_no_heap(server, around, status):
    assert post(server, around % (b"{}," * 19_000_000))[0] == status


def test_rows_have_a_limit(server):
    assert post(server, request(100_000)) == (200, [1, 2] * 100_000)
    status, error = post(server, request(100_001))
    assert status == 413 and "limit of 100000" in error


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"shape": [1] * 100_000}, "shape"),
        ({"shape": [1] * 1000}, "Send [-1, 2]"),
        ({"name": "n" * 100_000}, "name"),
        ({"name": "n" * 3000}, "takes [x]"),
        ({"datatype": "d" * 3000}, "Send FP32"),
        ({"data": [float("nan"), 1]}, '"NaN"'),
        ({"data": [1e300, 1]}, "FP32"),
        ({"data": [[[[1, 2]]]]}, "nested"),
    ],
)
def test_an_error_is_short_and_keeps_its_remedy(server, changes, cause):
    status, error = post(server, request(**changes))
    assert status == 400 and cause in error and len(error) < 400


def test_every_error_is_json(server):
    assert post(server, bytes.fromhex("0000007bffffffff"))[0] == 400
    assert post(server, request().decode().encode("utf-16"))[0] == 400
    assert post(server, b"\xef\xbb\xbf" + request()) == (200, [1, 2])
    assert post(server, b"", {"Inference-Header-Content-Length": "9" * 5000})[0] == 400
    assert post(server, b"", {"Long": "a" * 20_000})[0] == 431
    chunked = f"POST {INFER} HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"
    for sent in (
        "nonsense\r\n\r\n",
        "PUT /a/%2e%2e/%2f HTTP/1.1\r\nHost: a\r\n\r\n",
        chunked + "z\r\n",
    ):
        with connect(server, sent.encode()) as client:
            assert read_response(client)[0] in (400, 505)


def test_a_server_that_is_stopping_says_so_in_json(tmp_path):
    """Jetty then closes whatever has been idle for a second, so the late request keeps coming."""
    with (
        serving(save_identity_model(tmp_path), "--max-wait-ms", "20000") as (address, process),
        start_upload(address, len(request()), request()),
        closing(http.client.HTTPConnection(address)) as probe,
    ):

        def metrics():
            probe.request("GET", "/metrics")
            return probe.getresponse().read()

        while b"under_way 1.0" not in metrics():
            pass
        with connect(address, b"GET /v2/health/ready HTTP/1.1\r\nHost: a\r\nPad: ") as late:
            # Connections are accepted in their order, so this shows that the late one has been.
            probe.close()
            metrics()
            process.terminate()
            with suppress(ConnectionError):
                while probe.sock:
                    late.sendall(b"a")
                    metrics()
            late.sendall(b"\r\n\r\n")
            assert read_response(late) == (503, "The server is stopping. Try another.")


def test_a_connection_whose_answer_ends_during_the_stop_does_not_hold_that_up(tmp_path, capfd):
    """The answer is too large for the sockets' buffers, so it ends only once it is read."""
    x, graph = (
        column_spec("x", "float32", 1 << 22),
        "(float[n,m] x) => (float[n,m] y) { y = Identity(x) }",
    )
    with (
        serving(save(tmp_path, graph, [x], [x], x | {"name": "y"})) as (address, process),
        closing(http.client.HTTPConnection(address)) as kept,
    ):
        kept.request("POST", INFER, bytes(4 << 22), RAW)
        response = kept.getresponse()
        assert response.status == 200 and not response.will_close
        process.terminate()
        with suppress(ConnectionError):
            while True:
                post(address, request(), path="/v2")
        # On a busy machine, it may have been idle for a second by now.
        with suppress(ConnectionError, http.client.IncompleteRead):
            response.read()
        process.wait(60)
    assert "had not finished" not in capfd.readouterr().err


def test_an_unknown_route_is_404_by_any_method(server):
    for path in ("/nope", "/v2/models/m/generate", "/v2/repository/index", "/v2/models/other"):
        assert post(server, request(), path=path)[0] == 404, path
    for path in ("/v2", "/metrics", "/v2/models/m"):
        assert post(server, request(), path=path) == (405, "Use GET here.")


def test_a_raw_body_is_the_only_input(server):
    assert post(server, np.arange(4, dtype="f4").tobytes(), RAW) == (200, [0, 1, 2, 3])
    status, error = post(server, bytes(12), RAW)
    assert status == 400 and "12 bytes" in error


def test_a_raw_body_may_be_a_file_and_an_answer_has_a_limit(tmp_path):
    step = {"step": "image", "input": "file", "output": "x", "resize": [64, 64], "crop": []}
    step |= {"method": "NEAREST", "mean": [0], "std": [1]}
    graph = "(float[n,1,64,64] x) => (float[n,1,64,64] y) { y = Identity(x) }"
    x, y = (column_spec(name, "float32", 1, 64, 64) for name in "xy")
    Image.new("L", (3, 3), 255).save(file := io.BytesIO(), "png")
    with serving(save(tmp_path, graph, [column_spec("file", "binary")], [x], y, [step])) as (
        address,
        _,
    ):
        assert post(address, file.getvalue(), RAW) == (200, [1] * 4096)
        status, error = post(address, b"no image", RAW)
        assert status == 400 and "no JPEG, PNG" in error
        files = (len(file.getvalue()).to_bytes(4, "little") + file.getvalue()) * 50_000
        given = {"name": "file", "datatype": "BYTES", "shape": [50_000]}
        head = json.dumps({"inputs": [given | {"parameters": {"binary_data_size": len(files)}}]})
        length = {"Inference-Header-Content-Length": str(len(head))}
        status, error = post(address, head.encode() + files, length)
        assert status == 413 and "answer" in error


@pytest.mark.deployed
def test_a_million_categories_are_served(tmp_path):
    words = [f"a rather long name {i:07}" for i in range(1_000_000)]
    step = {"step": "encode", "input": "x", "output": "x", "kind": "STRINGS", "categories": words}
    step |= {"oneHot": True, "keepUnknown": False}
    graph = "(float[n,1000000] x) => (int64[n] y) { y = ArgMax<axis=1, keepdims=0>(x) }"
    ports = (
        [column_spec("x", "string")],
        [column_spec("x", "float32", 1_000_000)],
        column_spec("y", "int64"),
    )
    with serving(save(tmp_path, graph, *ports, [step]), "--max-batch-rows", "256") as (address, _):
        body = request(datatype="BYTES", shape=[250], data=words[::4000])
        assert post(address, body) == (200, list(range(0, 1_000_000, 4000)))
        status, error = post(address, request(datatype="BYTES", shape=[1], data=["new"]))
        assert status == 400 and "none of the 1000000 categories" in error
