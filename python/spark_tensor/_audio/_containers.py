"""Checks that a WAV, FLAC or Ogg file is whole, and as long as its header says.

libsndfile gives what there is of a truncated file, and stops where a wrong header tells it to, both
with no error. These checks read only headers, so their verdict does not depend on a crop. They raise
ValueError with the reason.
"""

import re
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

Parts: TypeAlias = Sequence[bytes | memoryview]

TRUNCATED = "it is truncated"
# The bytes after the last sample that are taken for padding or a tag, whatever they hold.
_SLACK = 1024
_TAG = re.compile(b"ID3|TAG|APETAGEX")
_CHUNK_NAME = re.compile(b"[ -~]{4}")
_NOT_ZERO = re.compile(b"[^\0]")
# Two of Vorbis' longest blocks.
_VORBIS_OVERLAP = 16384


class Excerpt(NamedTuple):
    """The bytes of a file for libsndfile, from which it can decode a wanted frame exactly."""

    parts: Parts
    seek: int
    """Where to seek to in that file."""
    skip: int
    """How many frames lie between there and the wanted one."""


@dataclass
class Container:
    """A checked file. A frame is one sample of each channel."""

    parts: Parts
    last_seek: int | None = None
    """The last frame that libsndfile seeks to exactly, if there is such a limit."""
    needs_count: bool = False
    """Whether only decoding tells the length. It must then equal `claimed`, unless that is 0."""
    claimed: int = 0

    def at(self, frame: int) -> Excerpt:
        seek = frame if self.last_seek is None else min(frame, self.last_seek)
        return Excerpt(self.parts, seek, frame - seek)


def after_id3(file: memoryview, at: int = 0) -> int:
    """Returns where the ID3v2 tags at a place end."""
    while bytes(file[at : at + 3]) == b"ID3" and at + 10 <= len(file):
        size = sum((byte & 0x7F) << 7 * i for i, byte in enumerate(file[at + 6 : at + 10][::-1]))
        at += size + (20 if file[at + 5] & 0x10 else 10)
    return at


def wav(file: memoryview) -> Container:
    order = ">" if bytes(file[:4]) == b"RIFX" else "<"
    at, large = 12, None
    while True:
        if at + 8 > len(file):
            raise ValueError(TRUNCATED)
        name, size = struct.unpack_from(f"{order}4sI", file, at)
        at += 8
        if name == b"data":
            break
        if name == b"ds64" and at + 16 <= len(file):
            (large,) = struct.unpack_from("<Q", file, at + 8)
        at += size + size % 2
    held, size = len(file) - at, size if large is None else large
    # A program that writes to a pipe cannot go back, and leaves 0, or about 2 or 4 GiB.
    is_open = -size % 2**31 <= 1 << 16 if size else not _is_trailer(file[at:], order)
    if is_open and large is None:
        return Container([file[: at - 4], struct.pack(f"{order}I", held), file[at:]])
    # Some programs count the header as samples.
    if size > len(file):
        raise ValueError(f"{TRUNCATED}, with {held} of the {size} bytes of samples in its header")
    rest = file[at + size :]
    # Not every program pads a chunk of odd size.
    if len(rest) > _SLACK and not any(_is_trailer(rest[n:], order) for n in {0, size % 2}):
        raise ValueError(f"its header counts {size} bytes of samples, and {held} follow it")
    return Container([file])


def _is_trailer(rest: memoryview, order: str) -> bool:
    """Tells whether bytes are a further chunk, a tag or zeros, and so no samples."""
    is_named = (
        len(rest) >= 8 and _CHUNK_NAME.match(rest) and bytes(rest[:4]) not in (b"RIFF", b"RF64")
    )
    if is_named and struct.unpack_from(f"{order}I", rest, 4)[0] <= len(rest):
        return True
    return bool(_TAG.match(rest)) or not _NOT_ZERO.search(rest)


def flac(file: memoryview) -> Container:
    if len(file) < 42:
        raise ValueError(TRUNCATED)
    file = file[:-128] if bytes(file[-128:-125]) == b"TAG" else file
    block, packed = struct.unpack_from(">H6xQ", file, 10)
    claimed = packed % 2**36
    # No block takes more than its plain samples do, at 4 bytes and 8 channels at most.
    tail = bytes(file[-(block * 4 * ((packed >> 41) % 8 + 1) + _SLACK) :])
    at = len(tail)
    while claimed and (at := tail.rfind(b"\xff", 0, at)) >= 0:
        if (end := _flac_block_end(tail[at : at + 16], block)) is not None:
            if end == claimed:
                return Container([file])
            # Samples can look like a header, though hardly like that of the very next block.
            if claimed < end <= claimed + block:
                break
    unknown = struct.pack(">Q", packed - claimed)
    return Container([file[:18], unknown, file[26:]], 0, True, claimed)


def _flac_block_end(header: bytes, block: int) -> int | None:
    """Returns the frame at which a block ends, if these bytes can be its header."""
    if len(header) < 6 or header[1] >> 1 != 0x7C:
        return None
    # The block's number, or its first frame's, is written as UTF-8 writes a character.
    ones = 8 - (header[4] ^ 0xFF).bit_length()
    number, end = header[4] & (0x7F >> ones), 4 + max(ones, 1)
    for byte in header[5:end]:
        number = number << 6 | byte & 0x3F
    code = header[2] >> 4
    if code in (6, 7):
        size = int.from_bytes(header[end : end + code - 5], "big") + 1
    else:
        size = 192 if code == 1 else (144 if code < 6 else 1) << code
    return (number if header[1] & 1 else number * block) + size


def ogg(file: memoryview) -> Container:
    at, pages, has_ended = 0, 0, False
    ends = [0, 0]
    while bytes(file[at : at + 4]) == b"OggS":
        if at + 27 > len(file):
            raise ValueError(TRUNCATED)
        flags, end, count = struct.unpack_from("<5xBq12xB", file, at)
        if flags & 2 and pages:
            raise ValueError("it has several streams, of which only the first could be read")
        at += 27 + count + sum(file[at + 27 : at + 27 + count])
        pages, has_ended = pages + 1, bool(flags & 4)
        ends = [ends[1], end] if end > 0 else ends
    # A live recording may lack the mark on its last page.
    if at > len(file) or (at < len(file) and not has_ended):
        raise ValueError(f"{TRUNCATED} or damaged")
    is_vorbis = bytes(file[28:35]) == b"\x01vorbis"
    # libsndfile misses a frame in the last page of Vorbis.
    return Container([file[:at]], max(0, ends[0] - _VORBIS_OVERLAP) if is_vorbis else None)
