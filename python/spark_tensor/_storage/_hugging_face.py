"""A folder from Hugging Face's `save_to_disk`: Arrow streams, whose neighbouring batches are a block."""

import functools
import io
import json
import struct
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._storage import _block_index, _classes, _convert
from spark_tensor._storage._cache import Fetched, with_checksum
from spark_tensor._storage._files import _retries
from spark_tensor._storage._files._folders import File, Folder
from spark_tensor._tensor._errors import TensorError

STATE, INFO = "state.json", "dataset_info.json"
_BLOCK_BYTES = 32 << 20
# In Arrow's Message.fbs: the places of a message's fields, and the types of its header.
_HEADER_TYPE, _HEADER, _BODY_LENGTH = 1, 2, 3
_DICTIONARY, _RECORD_BATCH = 2, 3


class _Run(NamedTuple):
    file: File
    schema_end: int
    start: int
    end: int
    rows: int


class HuggingFaceFolder(_block_index.BlockIndex):
    kind = "a Hugging Face dataset"

    def __init__(self, folder: Folder, text: bytes, columns: list[str] | None) -> None:
        self.folder, self.select = folder, functools.partial(HuggingFaceFolder, folder, text)
        with folder.naming(STATE):
            try:
                state = json.loads(text)
                names = [each["filename"] for each in state["_data_files"]]
            except (ValueError, KeyError, TypeError) as failure:
                raise TensorError("It is not what save_to_disk writes. Save again.") from failure
            if not names or any("/" in name for name in names):
                raise TensorError("It lists no files of this folder. Save a dataset with rows.")
        self._runs = [run for runs in _retries.in_parallel(self._scan, names, 16) for run in runs]
        with folder.naming(names[0]), folder.open(folder.file(names[0])) as source:
            self._schema = schema = pa.ipc.open_stream(source).schema
            self.names = schema.names
            self._names = _block_index.chosen(schema.names, columns)
            self._decoders = [_convert.decoder(schema.field(name)) for name in self._names]
        self.fields = [each.field for each in self._decoders]
        self.types = [each.type for each in self._decoders]
        info = folder.text(INFO) or b"{}"
        with folder.naming(INFO):
            try:
                classes = _classes.in_features(json.loads(info).get("features"))
            except (ValueError, AttributeError) as failure:
                raise TensorError("It is not what save_to_disk writes. Save again.") from failure
        self.classes = {name: classes[name] for name in self._names if name in classes}
        self.rows = np.array([run.rows for run in self._runs], np.int64)
        self.sizes = np.array([run.end - run.start for run in self._runs], np.int64)
        self.footprints = self.sizes + 1024 + (512 + 8 * self.rows) * len(self._names)
        listing = [(run.file.name, run.end, run.rows) for run in self._runs]
        self.identity = _block_index.digest(
            json.dumps([state.get("_fingerprint"), listing]).encode()
        )

    def _scan(self, name: str) -> list[_Run]:
        runs: list[_Run] = []
        with self.folder.naming(name):
            file = self.folder.file(name)
            with self.folder.open(file) as source:
                messages = _messages(io.BufferedReader(source, 1 << 18), file.size)
                _, schema_end, _ = next(messages)
                for start, end, rows in messages:
                    if runs and end - runs[-1].start <= _BLOCK_BYTES:
                        runs[-1] = runs[-1]._replace(end=end, rows=runs[-1].rows + rows)
                    elif rows:
                        runs.append(_Run(file, schema_end, start, end, rows))
        return runs

    def name(self, index: int) -> str:
        return f"The block at byte {self._runs[index].start} of {self._runs[index].file.name}"

    def fingerprint(self, index: int) -> str:
        return f"{self._runs[index].file.name} {self._runs[index].start}"

    def key(self, index: int) -> str:
        return f"{self.folder.origin} {self.identity} {self._runs[index]} {self._names}"

    def fetch(self, index: int) -> Fetched:
        run = self._runs[index]
        stream = bytearray(run.schema_end + run.end - run.start)
        with self.folder.open(run.file) as source:
            source.readinto(memoryview(stream)[: run.schema_end])
            source.seek(run.start)
            source.readinto(memoryview(stream)[run.schema_end :])
        self.folder.require_unchanged(run.file)
        table = pa.ipc.open_stream(pa.py_buffer(stream)).read_all()
        if not table.schema.equals(self._schema):
            raise TensorError("It has other columns than the first file. Save the dataset again.")
        table = table.select(self._names)
        table.validate(full=True)
        return with_checksum(_blocks.to_parts(_convert.laid_out(self._decoders, table)))


def _messages(stream: Any, size: int) -> Iterator[tuple[int, int, int]]:
    """Gives where each starts and ends, and its rows. PyArrow would fetch the bodies too."""
    start = 0
    try:
        while length := struct.unpack("<4xi", stream.read(8))[0]:
            message = stream.read(max(0, min(length, size - start)))
            root = _number(message, 0, "<I")
            kind = _number(message, _field(message, root, _HEADER_TYPE), "<B")
            if kind == _DICTIONARY:
                raise TensorError("It has a dictionary column. Cast that to its values, and save.")
            at = _field(message, root, _HEADER) or 0
            header = at + _number(message, at, "<I")
            rows = (
                _number(message, _field(message, header, 0), "<q") if kind == _RECORD_BATCH else 0
            )
            end = start + 8 + length + _number(message, _field(message, root, _BODY_LENGTH), "<q")
            if not start < end <= size:
                raise struct.error
            yield start, end, rows
            start = stream.seek(end)
        if not start:
            raise struct.error
    except struct.error as failure:
        raise TensorError("It is no Arrow stream, or is cut off. Copy it again.") from failure


def _field(message: bytes, table: int, place: int) -> int | None:
    """Returns where a field of a FlatBuffers table is, or None if it has its default."""
    layout = table - _number(message, table, "<i")
    listed = 4 + 2 * place < _number(message, layout, "<H")
    offset = _number(message, layout + 4 + 2 * place, "<H") if listed else 0
    return table + offset if offset else None


def _number(message: bytes, at: int | None, form: str) -> int:
    return 0 if at is None else int(struct.unpack_from(form, message, at)[0])
