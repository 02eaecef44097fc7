"""Finds the rows that deletion vectors and files of position deletes remove from data files."""

import array
import zlib
from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from spark_tensor._storage._files import _retries
from spark_tensor._storage._iceberg import _manifests
from spark_tensor._storage._iceberg._buckets import Buckets
from spark_tensor._storage._iceberg._manifests import Entry
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyroaring import BitMap64

_PATH_ID = 2147483546
_VECTOR_MAGIC = b"\xd1\xd3\x39\x64"


def deleted_rows(
    folder: Buckets, files: Sequence[Entry], deletes: Sequence[Entry]
) -> "dict[str, BitMap64]":
    """Returns them by each data file's path. Only files that apply are read, each once."""
    by_path = {file.path: file for file in files}
    vectors: dict[str, Entry] = {}
    for vector in (each for each in deletes if each.format == "PUFFIN"):
        file = by_path.get(vector.referenced)
        if file is None or file.sequence > vector.sequence:
            continue
        if vectors.setdefault(file.path, vector) is not vector:
            raise TensorError(
                f"{folder.name_of(file.path)} in {folder.where} has two deletion vectors. Give "
                "version= an earlier snapshot, or roll the table back."
            )
    puffins = defaultdict(list)
    for vector in vectors.values():
        puffins[vector.path].append(vector)
    # A vector has all earlier deletes of its file.
    others = {path: file for path, file in by_path.items() if path not in vectors}
    oldest: dict[object, int] = {}
    for file in others.values():
        oldest[file.scope] = min(file.sequence, oldest.get(file.scope, file.sequence))

    def may_apply(delete: Entry) -> bool:
        if (only := _only_target(delete)) is not None:
            return only in others and others[only].sequence <= delete.sequence
        return delete.scope in oldest and oldest[delete.scope] <= delete.sequence

    def positions(delete: Entry) -> "dict[str, BitMap64]":
        only = _only_target(delete)
        return {
            path: rows
            for path, rows in _positions(folder, delete).items()
            if path in others
            and others[path].sequence <= delete.sequence
            and (others[path].scope == delete.scope if only is None else path == only)
        }

    needed = [each for each in deletes if each.format != "PUFFIN" and may_apply(each)]
    found: dict[str, BitMap64] = {}
    for each in (
        *_retries.in_parallel(lambda own: _vectors(folder, own), puffins.values(), 16),
        *_retries.in_parallel(positions, needed, 16),
    ):
        for path, rows in each.items():
            if found.setdefault(path, rows) is not rows:
                found[path] |= rows
    return found


def bitmap(rows: Array) -> "BitMap64":
    from pyroaring import BitMap64

    return BitMap64(array.array("Q", rows.astype(np.int64, copy=False).tobytes()))


def _only_target(delete: Entry) -> str | None:
    least = delete.lower.get(_PATH_ID)
    is_single = least is not None and least == delete.upper.get(_PATH_ID)
    return delete.referenced or (least.decode(errors="replace") if least and is_single else None)


def _positions(folder: Buckets, delete: Entry) -> "dict[str, BitMap64]":
    name = folder.name_of(delete.path)
    with folder.naming(name, _manifests.MISSING):
        _manifests.require_readable(delete)
        file = pq.ParquetFile(
            folder.read(name), read_dictionary=["file_path"], page_checksum_verification=True
        )
        table = file.read(["file_path", "pos"], use_threads=False)
        if table.shape != (delete.rows, 2) or any(each.null_count for each in table.columns):
            raise TensorError(f"It lacks some of its {delete.rows} deletes. Copy it again.")
        found: dict[str, BitMap64] = {}
        for batch in filter(len, table.to_batches()):
            paths, rows = batch["file_path"], batch["pos"].to_numpy()
            numbers = paths.indices.to_numpy()
            # The spec has them sorted by path, so there is about one run for each.
            starts = np.flatnonzero(np.diff(numbers, prepend=-1))
            for number, run in zip(numbers[starts], np.split(rows, starts[1:]), strict=True):
                path, own = paths.dictionary[number].cast(pa.string()).as_py(), bitmap(run)
                if found.setdefault(path, own) is not own:
                    found[path] |= own
        return found


def _vectors(folder: Buckets, vectors: Sequence[Entry]) -> "dict[str, BitMap64]":
    """Takes vectors in one Puffin file. Their entries say where they are, as its footer does."""
    from pyroaring import BitMap64

    name, found = folder.name_of(vectors[0].path), {}
    with folder.naming(name, _manifests.MISSING):
        _manifests.require_readable(vectors[0], "PUFFIN")
        contents = bytes(folder.read(name))
        for vector in vectors:
            blob = contents[vector.offset : vector.offset + vector.length]
            length, body, checksum = blob[:4], blob[4:-4], blob[-4:]
            is_whole = (len(body), zlib.crc32(body)) == tuple(
                int.from_bytes(each, "big") for each in (length, checksum)
            )
            is_whole &= body.startswith(_VECTOR_MAGIC)
            rows = BitMap64.deserialize(body[4:]) if is_whole else None
            if rows is None or len(rows) != vector.rows:
                raise TensorError(
                    f"Its deletion vector at byte {vector.offset} is damaged. Copy it again."
                )
            found[vector.referenced] = rows
    return found
