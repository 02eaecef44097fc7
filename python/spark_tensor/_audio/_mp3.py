"""Finds the packets of an MP3 file, which its standard calls frames.

libsndfile takes the length from the Xing header. With none, it guesses from the first packet's bit
rate, and drops all that follows. Its seeks also lose the bits that a packet keeps in earlier ones.
So it is given a header with the true count, and then the packets from a little before a crop.
"""

import functools
import re
import struct
from array import array
from typing import NamedTuple

from spark_tensor._audio._containers import TRUNCATED, Container, Excerpt, after_id3

_SYNC = re.compile(b"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_RATES = (44100, 48000, 32000)
_KILOBITS = (32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320)
_LOW_RATE_KILOBITS = (8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160)
# A packet's bits start up to so many bytes before it, not counting headers, of at most this size.
_RESERVOIR, _HEADERS = 511, 38
# The packets that overlap a frame, or that a decoder's delay moves it into.
_OVERLAP = 3
# How far past its tags a file's first packet may be.
_LEAD = 4096
_HEADER = struct.Struct(">I")


class _Packet(NamedTuple):
    size: int
    frames: int
    form: tuple[int, bool]
    """The sample rate, and whether it is mono."""

    @property
    def xing_at(self) -> int:
        return ((21, 13) if self.frames == 576 else (36, 21))[self.form[1]]


class Mp3(Container):
    def __init__(self, file: memoryview, start: int) -> None:
        first = _packet_at(file, start)
        assert first is not None
        self._file, self._frames = file, first.frames
        self._starts, self._ends = _packets(file, start, first)
        header, at = bytearray(file[start : start + first.size]), first.xing_at
        has_xing = bytes(header[at : at + 4]) in (b"Xing", b"Info")
        if has_xing:
            del self._starts[:1], self._ends[:1]
        if not (has_xing and len(header) >= at + 16 and header[at + 7] & 1):
            header = _blank_header(header, at)
        # Some encoders count the header's own packet.
        if (claimed := _HEADER.unpack_from(header, at + 8)[0]) > len(self._starts) + 1:
            raise ValueError(f"{TRUNCATED}, with {len(self._starts)} of its {claimed} MP3 frames")
        if not self._starts:
            raise ValueError("it has no samples")
        self._header, self._xing_at = bytes(header), at
        super().__init__(self.at(0).parts)

    def at(self, frame: int) -> Excerpt:
        first = heard = max(0, frame // self._frames - _OVERLAP)
        reached = 0
        while first and reached < _RESERVOIR:
            first -= 1
            reached += max(1, self._ends[first] - self._starts[first] - _HEADERS)
        header, at = bytearray(self._header), self._xing_at
        lead, rest = self._muted(first, heard), self._file[self._starts[heard] : self._ends[-1]]
        _HEADER.pack_into(header, at + 8, len(self._starts) - first)
        if header[at + 7] & 2:
            _HEADER.pack_into(header, at + 12, len(header) + len(lead) + len(rest))
        return Excerpt([bytes(header + lead), rest], 0, frame - first * self._frames)

    def _muted(self, first: int, end: int) -> bytes:
        """Returns packets that only hand their bits on. mpg123 prints an error if one lacks its own."""
        width, side = (9 if self._frames == 1152 else 8), self._xing_at - 4
        packets, held = [], 0
        for number in range(first, end):
            packet = bytearray(self._file[self._starts[number] : self._ends[number]])
            at = 4 if packet[1] & 1 else 6
            # The side information starts with how far back the packet's bits begin.
            back = min(held, (1 << width) - 1) << 8 * side - width
            packet[at : at + side] = back.to_bytes(side, "big")
            held += max(0, len(packet) - at - side)
            packets.append(packet)
        return b"".join(packets)


def found_in(file: memoryview, start: int) -> Mp3 | None:
    at = _run(file, start, start + _LEAD)
    return None if at is None else Mp3(file, at)


def _packets(file: memoryview, at: int, first: _Packet) -> "tuple[array[int], array[int]]":
    """Returns where each whole packet starts, and where each ends."""
    # An hour has over 100,000, and a batch holds those of all its files.
    starts, ends = array("q"), array("q")
    while True:
        while (packet := _packet_at(file, at)) and at + packet.size <= len(file):
            if packet.form != first.form:
                raise ValueError("its sample rate or its channels change midway")
            starts.append(at)
            ends.append(at := at + packet.size)
        # Files that were joined have their tags between them.
        past = at + 128 if bytes(file[at : at + 3]) == b"TAG" else after_id3(file, at)
        if past == at:
            break
        at = past
    if _run(file, at + 1, len(file)) is not None:
        raise ValueError(f"it is damaged at byte {at}")
    return starts, ends


def _run(file: memoryview, start: int, end: int) -> int | None:
    """Finds three packets in a row, since a tag or a picture may look like one."""
    for match in _SYNC.finditer(file, start, end):
        at = match.start()
        for _ in range(3):
            if (packet := _packet_at(file, at)) is None:
                break
            at += packet.size
        else:
            return match.start()
    return None


def _blank_header(like: bytearray, at: int) -> bytearray:
    """Makes a Xing header that has only a count, in a packet with no checksum and room enough."""
    start = bytes([0xFF, like[1] | 1, like[2] & 0x0C | 0x90, like[3]])
    packet = _packet_at(memoryview(start), 0)
    assert packet is not None
    return bytearray((start.ljust(at, b"\0") + b"Xing\0\0\0\1").ljust(packet.size, b"\0"))


def _packet_at(file: memoryview, at: int) -> _Packet | None:
    return _parsed(_HEADER.unpack_from(file, at)[0] >> 6) if at + 4 <= len(file) else None


@functools.lru_cache(4096)
def _parsed(bits: int) -> _Packet | None:
    """Takes the first 26 bits of a header. Only Layer III with a listed bit rate is MP3."""
    version, layer, speed, rate = bits >> 13 & 3, bits >> 11 & 3, bits >> 6 & 15, bits >> 4 & 3
    if bits >> 15 != 0x7FF or version == 1 or layer != 1 or speed in (0, 15) or rate == 3:
        return None
    frames, kilobits = (1152, _KILOBITS) if version == 3 else (576, _LOW_RATE_KILOBITS)
    hertz = _RATES[rate] // {3: 1, 2: 2, 0: 4}[version]
    size = 125 * frames * kilobits[speed - 1] // hertz + (bits >> 3 & 1)
    return _Packet(size, frames, (hertz, bits & 3 == 3))
