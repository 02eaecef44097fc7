"""Reads Delta's deletion vectors, each of which lists the deleted rows of one data file."""

import base64
import struct
import uuid
import zlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from spark_tensor._storage._delta import _delta_log
from spark_tensor._storage._delta._delta_log import Add
from spark_tensor._storage._files import _locations
from spark_tensor._storage._files._folders import Folder
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyroaring import BitMap64

_PORTABLE, _NATIVE = 1681511377, 1681511376
_UUID_LETTERS = 20
_DIGITS, _SMALL = b"0123456789", b"abcdefghijklmnopqrstuvwxyz"
_Z85 = _DIGITS + _SMALL + _SMALL.upper() + b".-:+=^!/*?&<>()[]{}@%$#"
# Python has Z85 itself only from 3.13 on. It is base 85 with other letters.
_TO_BASE_85 = bytes.maketrans(_Z85, _DIGITS + _SMALL.upper() + _SMALL + b"!#$%&()*+-;<=>?@^_`{|}~")
_DAMAGE = (ValueError, IndexError, KeyError, TypeError, struct.error)


def read(table: Folder, adds: Sequence[Add]) -> "dict[int, BitMap64]":
    """Returns the deleted rows of the files that have some, by their positions in `adds`."""
    vectors = {i: add.deletion_vector for i, add in enumerate(adds) if add.deletion_vector}
    deleted: dict[int, BitMap64] = {}
    by_file: dict[str, list[int]] = {}
    for i, vector in vectors.items():
        try:
            if vector["storageType"] == "i":
                contents = _from_z85(vector["pathOrInlineDv"])[: vector["sizeInBytes"]]
                deleted[i] = _bitmap(contents, vector)
            else:
                by_file.setdefault(_path(vector), []).append(i)
        except _DAMAGE as failure:
            problem = f"has a damaged deletion vector for {adds[i].path} in its log: {failure}"
            raise _delta_log.refusal(table, problem, "Copy it again.") from failure
    folder, names = _locations.located(table, list(by_file))

    def read_file(pair: tuple[str, list[int]]) -> None:
        name, numbers = pair
        with folder.naming(name, _delta_log.VACUUMED):
            contents = bytes(folder.read(name))
            for i in numbers:
                try:
                    deleted[i] = _bitmap(_stored(contents, vectors[i]), vectors[i])
                except _DAMAGE as failure:
                    raise TensorError(
                        f"The deletion vector for {adds[i].path} is damaged: {failure}. Copy the "
                        "table again."
                    ) from failure

    folder.map(read_file, zip(names, by_file.values(), strict=True))
    return deleted


def _path(vector: Mapping[str, Any]) -> str:
    kind, text = vector["storageType"], vector["pathOrInlineDv"]
    if kind == "p":
        return unquote(text)
    if kind != "u":
        raise ValueError(f'its storage type is "{kind}"')
    prefix, name = text[:-_UUID_LETTERS], uuid.UUID(bytes=_from_z85(text[-_UUID_LETTERS:]))
    return f"{prefix and prefix + '/'}deletion_vector_{name}.bin"


def _from_z85(text: str) -> bytes:
    letters = text.encode()
    if len(letters) % 5 or letters.translate(None, _Z85):
        raise ValueError("its text is no Z85")
    return base64.b85decode(letters.translate(_TO_BASE_85))


def _stored(file: bytes, vector: Mapping[str, Any]) -> bytes:
    """Cuts one vector from a file, where it lies between its size and its checksum."""
    at, size = vector.get("offset") or 1, vector["sizeInBytes"]
    if at < 0 or size < 0 or len(file) < at + size + 8:
        raise ValueError(f"the file ends after {len(file)} bytes")
    if file[0] != 1:
        raise ValueError(f"the file has the format {file[0]}, and not 1")
    own_size, contents, checksum = struct.unpack_from(f">I{size}sI", file, at)
    if own_size != size:
        raise ValueError(f"it has {own_size} bytes, and {size} in the log")
    if zlib.crc32(contents) != checksum:
        raise ValueError("its checksum is wrong")
    return bytes(contents)


def _bitmap(contents: bytes, vector: Mapping[str, Any]) -> "BitMap64":
    from pyroaring import BitMap64

    if len(contents) != vector["sizeInBytes"]:
        raise ValueError(f"it has {len(contents)} bytes, and {vector['sizeInBytes']} in the log")
    rows = BitMap64.deserialize(_portable(contents))
    if len(rows) != vector["cardinality"]:
        raise ValueError(f"it has {len(rows)} rows, and {vector['cardinality']} in the log")
    return rows


def _portable(contents: bytes) -> bytes:
    """Returns the bitmap in Roaring's portable format."""
    if contents.startswith(struct.pack("<I", _PORTABLE)):
        return contents[4:]
    # The format before it has a size in place of each key. The protocol's example is big-endian.
    for word in (struct.Struct("<I"), struct.Struct(">I")):
        if contents.startswith(word.pack(_NATIVE)):
            (count,), at = word.unpack_from(contents, 4), 8
            parts = [struct.pack("<Q", count)]
            for key in range(count):
                end = at + 4 + word.unpack_from(contents, at)[0]
                parts += [struct.pack("<I", key), contents[at + 4 : end]]
                at = end
            return b"".join(parts)
    raise ValueError("it starts with no known magic number")
