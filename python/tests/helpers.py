import re
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest
from conftest import ROOT
from spark_tensor import Ragged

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
    java, *rest = serve_command(folder, "--name", "m", "--port", "0", *options)
    with subprocess.Popen([java, "-Xmx1g", *rest], stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process.stdout.readline().split("/")[2], process
        finally:
            process.kill()


def serve_command(*arguments):
    """Returns what bin/serve runs, from the build that the tests have made."""
    built = ROOT / "serving/target/spark-4"
    classes = f"{built / 'classes'}:{(built / 'classpath').read_text()}"
    java = ["java", f"@{ROOT / 'bin/jvm.options'}", "-cp", classes]
    return [*java, "io.sparktensor.serving.internal.cli.Serve", *arguments]
