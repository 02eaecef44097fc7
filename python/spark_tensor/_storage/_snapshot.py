"""A snapshot's manifest, as docs/reference/formats.md states it."""

import json
import re
from pathlib import Path

import numpy as np
import pyarrow as pa

from spark_tensor._block._checksums import crc32
from spark_tensor._storage import _block_index, _classes
from spark_tensor._storage._cache import Fetched
from spark_tensor._storage._files import _retries
from spark_tensor._storage._files._folders import FileChanged, Folder
from spark_tensor._storage._request import Request
from spark_tensor._tensor import _nested
from spark_tensor._tensor._columns import Field
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._spec import parse

MANIFEST = "snapshot.json"
VERSION = 1
_SAFE_NAME = re.compile(r"(\w[\w.-]*/)*\w[\w.-]*")


class Snapshot(_block_index.BlockIndex):
    kind = "a snapshot"

    def __init__(self, folder: Folder, text: bytes, request: Request) -> None:
        self.select = lambda columns: Snapshot(folder, text, request._replace(columns=columns))
        self.folder, self.identity = folder, _block_index.digest(text)
        self.in_place = not folder.is_remote
        try:
            manifest = json.loads(text)
            if manifest["version"] > VERSION:
                raise TensorError(
                    f"The snapshot {folder.where} has version {manifest['version']}, and this "
                    f"release reads up to {VERSION}. Upgrade spark-tensor."
                )
            self.is_shuffled = manifest.get("shuffled") is True
            in_spark = (manifest.get("spark_schema") or {}).get("fields", ())
            nestings = {each["name"]: _nested.of(each["type"]) for each in in_spark}
            fields = {
                each["name"]: _field(each, nestings.get(each["name"]))
                for each in manifest["columns"]
            }
            types = {each["name"]: _type(each) for each in manifest["columns"]}
            classes = _classes.in_spark(in_spark)
            self._files: list[str] = [each["file"] for each in manifest["blocks"]]
            self.rows, self.sizes, self._checksums = (
                np.array([each[name] for each in manifest["blocks"]], np.int64)
                for name in ("rows", "bytes", "crc32")
            )
            valid = (self.rows > 0) & (self.sizes > 0)
            if not valid.all() or not all(map(_SAFE_NAME.fullmatch, self._files)):
                raise ValueError("a block lacks a valid file, rows or bytes")
        except TensorError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as failure:
            raise TensorError(
                f"{MANIFEST} in {folder.where} is damaged: {failure!r}. Copy or write the snapshot again."
            ) from failure
        self.fields = [fields[name] for name in _block_index.chosen(list(fields), request.columns)]
        self.types = [types[field.name] for field in self.fields]
        self.classes = {f.name: classes[f.name] for f in self.fields if f.name in classes}
        self.names = list(fields)
        if request.revision is not None:
            self._go_back(*request.revision_words(4))
        self.footprints = self.sizes
        self.revision = f"{len(self.rows)} {int(self.is_shuffled)} {self.identity} {self._digest()}"

    def _go_back(self, count: str, shuffled: str, identity: str, blocks: str) -> None:
        """Leaves out the blocks that were appended after a revision."""
        end = int(count)
        self._files, self.rows = self._files[:end], self.rows[:end]
        self.sizes, self._checksums = self.sizes[:end], self._checksums[:end]
        if self._digest() != blocks:
            raise TensorError(
                f"{self.folder.where} has been rewritten since it was opened. Open it anew."
            )
        self.is_shuffled, self.identity = shuffled == "1", identity

    def _digest(self) -> str:
        entries = zip(self._files, self.rows, self.sizes, self._checksums, strict=True)
        return _block_index.digest("\n".join(" ".join(map(str, e)) for e in entries).encode())

    def name(self, index: int) -> str:
        return f"The block {self._files[index]}"

    def fingerprint(self, index: int) -> str:
        return str(self._checksums[index])

    def key(self, index: int) -> str:
        # A file's name has that of its write, and lasts when more is appended.
        block = self._files[index], self.rows[index], self.sizes[index], self._checksums[index]
        return " ".join(map(str, (self.folder.origin, *block, self.names)))

    def fetch(self, index: int) -> Fetched:
        def once() -> pa.Buffer:
            contents = self.folder.read(self._files[index])
            try:
                self.check(index, contents)
            except FileChanged as damage:
                raise _retries.ProbablyPermanent(
                    f"it {damage}. Copy or write the snapshot again."
                ) from damage
            return contents

        return [_retries.retried(once)], int(self._checksums[index])

    def path(self, index: int) -> Path:
        return Path(self.folder.where, self._files[index])

    def check(self, index: int, contents: pa.Buffer) -> None:
        if len(contents) != self.sizes[index]:
            raise FileChanged(
                f"has {len(contents)} bytes, and was written with {self.sizes[index]}"
            )
        if crc32(contents) != self._checksums[index]:
            raise FileChanged("has changed since it was written: its checksum differs")
        batch = pa.ipc.open_file(contents).get_batch(0)
        if batch.num_rows != self.rows[index]:
            raise FileChanged(
                f"has {batch.num_rows} rows, and the manifest says {self.rows[index]}"
            )
        if lacking := sorted(set(self.names) - set(batch.schema.names)):
            raise FileChanged(f'has no column "{lacking[0]}", which the manifest lists')


def _type(column: dict[str, str]) -> pa.DataType:
    if column["kind"] not in ("number", "list"):
        return pa.null()
    numbers = pa.from_numpy_dtype(parse("fixed", column["signature"]).dtype)
    return numbers if column["kind"] == "number" else pa.list_(numbers)


def _field(column: dict[str, str], nesting: _nested.Nesting | None) -> Field:
    name, kind = column["name"], column["kind"]
    if kind in ("fixed", "ragged"):
        return Field(name, parse("fixed" if kind == "fixed" else "ragged", column["signature"]))
    return Field(name, None, kind == "vector", kind in ("number", "list"), nesting)
