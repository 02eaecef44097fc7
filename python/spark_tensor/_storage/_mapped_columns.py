"""Columns whose rows are gathered from a table's own file, and so are never copied to the cache.

The cached block has the other columns, and for such a one only the place of each row in the file.
"""

import json
import os
import weakref
from pathlib import Path
from typing import TypeAlias

import pyarrow as pa

from spark_tensor._block._blocks import Block, BlockArray, Pages
from spark_tensor._block._checksums import crc32
from spark_tensor._storage._files._folders import FileChanged
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._arrays import Array

_REGION = b"sparktensor.region"

Version: TypeAlias = tuple[int, ...]

# The blocks of a file share one mapping.
_files: "weakref.WeakValueDictionary[tuple[Path, Version], pa.Buffer]" = (
    weakref.WeakValueDictionary()
)


def version_of(seen: os.stat_result) -> Version:
    return seen.st_ino, seen.st_size, seen.st_mtime_ns, seen.st_ctime_ns


def map_file(path: Path, version: Version) -> pa.Buffer:
    if (contents := _files.get((path, version))) is None:
        with pa.memory_map(str(path)) as file:
            # A new link to the file changes its time of change, and nothing else.
            if version_of(os.fstat(file.fileno()))[:-1] != version[:-1]:
                raise FileChanged
            contents = _files[path, version] = file.read_buffer()
    return contents


def column(region: range, checksum: int, pages: Pages, places: Array, row: Array) -> BlockArray:
    """Takes a region of a file with its CRC-32, where each row starts in it as int32, and one row
    for their dtype and shape.
    """
    notes = region.start, region.stop, checksum, pages, _arrays.name_of(row.dtype), row.shape
    return pa.array(places), {_REGION: json.dumps(notes)}


def attach(block: Block, file: pa.Buffer, is_verified: bool) -> None:
    """Gives a cached block's mapped columns their rows."""
    for stored in block.columns.values():
        if _REGION in stored.metadata:
            start, stop, checksum, pages, dtype, shape = json.loads(stored.metadata[_REGION])
            if not is_verified and crc32(file[start:stop]) != checksum:
                raise FileChanged("has changed since it was first read: its checksum differs")
            stored.map_rows(
                file, range(start, stop), Pages(*pages), _arrays.dtype_of(dtype), tuple(shape)
            )
