"""Brings a model to the Python workers of executors, and loads it once in each."""

import atexit
import functools
import hashlib
import itertools
import os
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
# The checksums of the files that each Connect session or SparkContext has.
_SENT: "weakref.WeakKeyDictionary[Any, set[str]]" = weakref.WeakKeyDictionary()
_SENDING = threading.Lock()


class ShippedModel:
    """A model as it was when this was made, whatever happens to its folder later.

    A small one travels inside this object. Spark serves the files of any other, which stay on the
    executors until the session ends. A file is known by its checksum, and never by its path, so
    models that differ only in a prompt send their weights once.
    """

    def __init__(self, spark: SparkSession, folder: Path, manifest: Manifest, where: str) -> None:
        text = manifest.to_json().encode()
        self._digest, self._where = hashlib.sha256(text).hexdigest(), where
        self._contents: dict[str, bytes] | None = None
        files = manifest.files_in(folder)
        try:
            if len(text) + sum(each.stat().st_size for each in files.values()) <= _LARGEST_IN_PLAN:
                contents = {manifest.checksums[n]: each.read_bytes() for n, each in files.items()}
                for sha256, each in contents.items():
                    _weights.check(hashlib.sha256(each).hexdigest(), sha256, where)
                self._contents = {self._digest: text, **contents}
            else:
                for name, file in files.items():
                    self._send(spark, file, manifest.checksums[name])
                self._send(spark, text, self._digest)
        except OSError as failure:
            if absent := [name for name, each in files.items() if not each.exists()]:
                raise _manifest.missing(where, absent[0]) from failure
            raise TensorError(f"Cannot read the model {where}: {failure}.") from failure

    def scorer(self, trust_code: bool, gpu: int | None, threads: int) -> Scorer:
        """Runs in a task."""
        key = (self._digest, trust_code, gpu, threads)
        scorer = _LOADED.pop(key, None)
        if scorer is None:
            while len(_LOADED) >= _MOST_LOADED:
                del _LOADED[next(iter(_LOADED))]
                _collector.thaw()
            found, where = self._fetched(self._digest), self._where
            text = found if isinstance(found, bytes) else found.read_bytes()
            _weights.check(hashlib.sha256(text).hexdigest(), self._digest, where)
            manifest = Manifest.parse(text, where)
            scorer = Scorer(
                manifest,
                {name: self._fetched(sha256) for name, sha256 in manifest.checksums.items()},
                trust_code=trust_code,
                gpu=gpu,
                threads=threads,
                where=where,
                in_place=True,
            )
        _LOADED[key] = scorer
        return scorer

    def _fetched(self, sha256: str) -> Path | bytes:
        """Returns a file that has come with the plan, or that Spark has brought to this executor."""
        if self._contents is not None:
            return self._contents[sha256]
        from pyspark import SparkFiles

        root, name = Path(SparkFiles.getRootDirectory()), _name(sha256)
        # A stream under Spark Connect has its files in a folder below the one that it is told.
        for file in itertools.chain([root / name], root.glob(f"*/{name}")):
            if os.access(file, os.R_OK):
                return file
        raise TensorError(
            f"Spark has not brought the files of {self._where} to this executor. Call predict in the "
            "session that runs the query."
        )

    def _send(self, spark: SparkSession, source: Path | bytes, sha256: str) -> None:
        is_connect = _session.is_connect(spark)
        with _SENDING:
            sent = _SENT.setdefault(spark if is_connect else spark.sparkContext, set())
            if sha256 in sent:
                return
            copy = _staging() / _name(sha256)
            # Another session may be serving it already.
            is_kept = copy.exists()
            try:
                if not is_kept:
                    _weights.copy(source, copy, sha256, self._where)
                if is_connect:
                    spark.addArtifacts(str(copy), file=True)
                else:
                    is_kept = True  # A classic driver serves a file from where it is.
                    spark.sparkContext.addFile(str(copy))
                sent.add(sha256)
            finally:
                if not is_kept:
                    copy.unlink(missing_ok=True)


def _name(sha256: str) -> str:
    """A manifest may have any text as a checksum, and none of it may become a path."""
    return f"spark-tensor-{hashlib.sha256(sha256.encode()).hexdigest()}"


@functools.cache
def _staging() -> Path:
    folder = tempfile.mkdtemp(prefix="spark-tensor-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)
