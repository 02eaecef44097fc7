"""Brings a model to the Python workers of executors, and loads it once in each."""

import atexit
import contextlib
import functools
import hashlib
import itertools
import shutil
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

from pyspark.sql import SparkSession

from spark_tensor._serving import _manifest, _weights
from spark_tensor._serving._manifest import Manifest
from spark_tensor._serving._scorer import Scorer
from spark_tensor._spark import _collector, _session
from spark_tensor._tensor._errors import TensorError

# A plan is sent with every task, and under Spark Connect with every question about its schema.
_LARGEST_IN_PLAN = 1 << 20
# A worker outlives its queries, so the models that they have left must go.
_MOST_LOADED = 2

_LOADED: dict[tuple[Any, ...], Scorer] = {}
# The digests of the models whose files each Connect session or SparkContext has.
_SENT: "weakref.WeakKeyDictionary[Any, set[str]]" = weakref.WeakKeyDictionary()
_SENDING = threading.Lock()


class ShippedModel:
    """A model as it was when this was made, whatever happens to its folder later.

    A small one travels inside this object. Spark serves the files of any other, which stay on the
    executors until the session ends. It is known by its contents, and never by its path.
    """

    def __init__(self, spark: SparkSession, folder: Path, manifest: Manifest, where: str) -> None:
        text = manifest.to_json().encode()
        self._digest, self._where = hashlib.sha256(text).hexdigest(), where
        self._contents: tuple[bytes, bytes] | None = None
        weights = folder / manifest.weights_file
        try:
            if len(text) + weights.stat().st_size <= _LARGEST_IN_PLAN:
                self._contents = text, weights.read_bytes()
                found = hashlib.sha256(self._contents[1]).hexdigest()
                _weights.check(found, manifest.sha256, where)
            else:
                self._send(spark, text, weights, manifest)
        except OSError as failure:
            if not weights.exists():
                raise _manifest.missing(where, weights.name) from failure
            raise TensorError(f"Cannot read the model {where}: {failure}.") from failure

    def scorer(self, trust_code: bool, gpu: int | None, threads: int) -> Scorer:
        """Runs in a task."""
        key = (self._digest, trust_code, gpu, threads)
        scorer = _LOADED.pop(key, None)
        if scorer is None:
            while len(_LOADED) >= _MOST_LOADED:
                del _LOADED[next(iter(_LOADED))]
                _collector.thaw()
            text, weights = self._contents or self._fetched()
            manifest, where = Manifest.parse(text, self._where), self._where
            scorer = Scorer(
                manifest, weights, trust_code=trust_code, gpu=gpu, threads=threads, where=where
            )
        _LOADED[key] = scorer
        return scorer

    def _name(self, ending: str) -> str:
        return f"spark-tensor-{self._digest}.{ending}"

    def _fetched(self) -> tuple[bytes, Path]:
        """Returns the manifest and the weights that Spark has brought to this executor."""
        from pyspark import SparkFiles

        root, name = Path(SparkFiles.getRootDirectory()), self._name("json")
        # A stream under Spark Connect has its files in a folder below the one that it is told.
        for file in itertools.chain([root / name], root.glob(f"*/{name}")):
            with contextlib.suppress(OSError):
                text, weights = file.read_bytes(), file.with_name(self._name("onnx"))
                if hashlib.sha256(text).hexdigest() == self._digest and weights.exists():
                    return text, weights
        raise TensorError(
            f"Spark has not brought the files of {self._where} to this executor. Call predict in the "
            "session that runs the query."
        )

    def _send(self, spark: SparkSession, text: bytes, weights: Path, manifest: Manifest) -> None:
        is_connect = _session.is_connect(spark)
        with _SENDING:
            sent = _SENT.setdefault(spark if is_connect else spark.sparkContext, set())
            if self._digest in sent:
                return
            copies = [_staging() / self._name(ending) for ending in ("json", "onnx")]
            # Another session may be serving them already.
            is_new = not copies[0].exists()
            try:
                if is_new:
                    _weights.copy(weights, copies[1], manifest.sha256, self._where)
                    copies[0].write_bytes(text)
                if is_connect:
                    spark.addArtifacts(*map(str, copies), file=True)
                else:
                    for each in copies:
                        spark.sparkContext.addFile(str(each))
                sent.add(self._digest)
            finally:
                # A classic driver serves the files from where they are.
                if is_new and (is_connect or not copies[0].exists()):
                    for each in copies:
                        each.unlink(missing_ok=True)


@functools.cache
def _staging() -> Path:
    folder = tempfile.mkdtemp(prefix="spark-tensor-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
