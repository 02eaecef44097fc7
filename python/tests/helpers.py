import json
import re
import subprocess
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import numpy as np
import pytest
from spark_tensor import Ragged
from spark_tensor._serving import _java

DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES += ["bool", "float16", "bfloat16", "float32", "float64"]


def draw(dtype, *shape):
    import ml_dtypes  # noqa: F401 - gives NumPy bfloat16

    random = np.random.default_rng(list(shape))
    if "int" in dtype:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    return np.asarray(np.maximum(random.normal(size=shape), 0)).astype(dtype)


def same(left, right):
    """Compares arrays, or sequences of arrays and Nones, by dtype, shape and bits."""
    if isinstance(left, list | tuple | Ragged):
        return len(left) == len(right) and all(map(same, left, right))
    if left is None or right is None:
        return left is right
    return (left.dtype, left.shape, left.tobytes()) == (right.dtype, right.shape, right.tobytes())


def column(df, name):
    return [row[name] for row in (df.orderBy("id") if "id" in df.columns else df).collect()]


def lists(rows):
    return [None if row is None else row.tolist() for row in rows]


@contextmanager
def refused(*words):
    """Expects our own refusal, which a failed job has in its text, with all these words."""
    with pytest.raises(Exception) as raised:
        yield
    found = re.search(r"Tensor(Error|Exception): (.*)", f"{raised.typename}: {raised.value}")
    assert found, raised.value
    assert [word for word in words if word not in found[2]] == [], found[2]


@contextmanager
def serving(folder, *options):
    command = serve_command(folder, "--name", "m", "--port", "0", *options)
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split("/")[2], process
        finally:
            process.kill()


def serve_command(*arguments):
    """Returns what `spark-tensor serve` runs."""
    java, *rest = _java.command("Serve")
    return [java, "-Xmx1g", *rest, *arguments]


def infer(address, columns):
    """Asks with the real Triton client, and returns every output."""
    from tritonclient import http, utils

    inputs = [
        http.InferInput(
            name, list(data.shape), utils.np_to_triton_dtype(data.dtype)
        ).set_data_from_numpy(data)
        for name, data in columns.items()
    ]
    with http.InferenceServerClient(address) as client:
        result = client.infer("m", inputs)
    return {
        each["name"]: result.as_numpy(each["name"]) for each in result.get_response()["outputs"]
    }


def post(address, body, headers=None, path="/v2/models/m/infer", method="POST"):
    with closing(HTTPConnection(address)) as connection:
        text = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, text, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
