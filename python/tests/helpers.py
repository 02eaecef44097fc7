import json
import os
import re
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np
import pytest
from spark_tensor import Ragged
from spark_tensor._serving import _java

DTYPES = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
DTYPES += ["bool", "float16", "bfloat16", "float32", "float64"]


def random_array(dtype, *shape):
    """Returns the same values for the same arguments."""
    import ml_dtypes  # noqa: F401 - gives NumPy bfloat16

    random = np.random.default_rng(list(shape))
    if "int" in dtype:
        return random.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, True)
    return np.asarray(np.maximum(random.normal(size=shape), 0)).astype(dtype)


def identical(left, right):
    """Compares arrays, or sequences of arrays and Nones, by dtype, shape and bits."""
    if isinstance(left, list | tuple | Ragged):
        return len(left) == len(right) and all(map(identical, left, right))
    if left is None or right is None:
        return left is right
    return (left.dtype, left.shape, left.tobytes()) == (right.dtype, right.shape, right.tobytes())


def collect_column(df, name):
    """Returns a column's values, in the order of the column "id" if there is one."""
    return [row[name] for row in (df.orderBy("id") if "id" in df.columns else df).collect()]


def as_lists(rows):
    return [None if row is None else row.tolist() for row in rows]


@contextmanager
def refused(*words):
    """Expects a TensorError with all these words. It may be quoted in a failed job's error."""
    with pytest.raises(Exception) as raised:
        yield
    found = re.search(r"Tensor(Error|Exception): (.*)", f"{raised.typename}: {raised.value}")
    assert found, raised.value
    assert [word for word in words if word not in found[2]] == [], found[2]


def checkout_env():
    """Returns the environment for a process that imports the package from this checkout."""
    return os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])}


def python_blocks(page):
    """Returns the Python code blocks of a Markdown page, which is named from the checkout's root."""
    text = (Path(__file__).parents[2] / page).read_text()
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


def readme_program():
    """Returns the README's example, followed by a loader over its DataFrame. It prints 4 shapes."""
    loop = 'for batch in st.iter_torch_batches(df, batch_size=8, shuffle_seed=1): print(batch["x"].shape)'
    return "\n".join([*python_blocks("README.md"), loop, ""])


def run_python(code):
    """Runs code in a new interpreter, which must succeed, and returns what it has printed."""
    return subprocess.check_output(
        [sys.executable, "-c", code], env=checkout_env(), text=True, timeout=60
    )


def wait_until(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@contextmanager
def spark_settings(spark, settings):
    """Sets these for the block, and unsets them after it."""
    try:
        for key, value in settings.items():
            spark.conf.set(key, value)
        yield
    finally:
        for key in settings:
            spark.conf.unset(key)


@contextmanager
def serving(folder, *options):
    """Serves a saved model under the name "m", and yields the server's address and process."""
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


def get(address, path):
    return post(address, None, path=path, method="GET")


def post(address, body, headers=None, path="/v2/models/m/infer", method="POST"):
    with closing(HTTPConnection(address)) as connection:
        text = json.dumps(body) if isinstance(body, dict) else body
        connection.request(method, path, text, headers or {})
        response = connection.getresponse()
        return response.status, response.read().decode()
