"""Reads what lies around the pixels of a JPEG, a PNG or a WebP, by the same rules as Java.

Pillow has other rules: it refuses a PNG for a large or damaged note, misses a wrong checksum of the
pixels, and takes an orientation from XMP. It also holds the GIL ten times as long.
"""

import contextlib
import struct
import zlib
from typing import NamedTuple

_JPEG, _PNG = b"\xff\xd8\xff", b"\x89PNG\r\n\x1a\n"
_APP1, _START_OF_SCAN, _FRAMES = 0xE1, 0xDA, (0xC0, 0xC1, 0xC2)
_PROGRESSIVE = 0xC2
_EXIF, _ORIENTATION = b"Exif\0\0", 0x112
# The forms of a TIFF entry's value, by its type.
_NUMBERS = {3: "H", 4: "I"}
# ImageMagick and ExifTool put EXIF in a PNG's text under this keyword, in hexadecimal.
_RAW_PROFILE = b"Raw profile type exif\0"
_MAX_TEXT = 1 << 20
_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT")
_PNG_END = b"\0\0\0\0IEND\xae\x42\x60\x82"
_GREY, _PALETTE = 0, 3
# The samples of a pixel, by the colour types that have several.
_SAMPLES = {2: 3, 4: 2, 6: 4}
# The first row and column of each pass of an interlaced PNG, and its steps down and across.
_ADAM7 = [
    (0, 0, 8, 8),
    (0, 4, 8, 8),
    (4, 0, 8, 4),
    (0, 2, 4, 4),
    (2, 0, 4, 2),
    (0, 1, 2, 2),
    (1, 0, 2, 1),
]


class Png(NamedTuple):
    depth: int
    transparent_level: int | None
    """The transparent level of a grey image. Pillow misreads it at most depths."""
    is_interlaced: bool
    stream_size: int
    pixel_chunks: list[memoryview]

    def check_rows(self) -> None:
        """Refuses pixels that end early, where Pillow leaves the remaining rows black."""
        stream = b"".join(chunk[8:-4] for chunk in self.pixel_chunks)
        if len(zlib.decompressobj().decompress(stream, self.stream_size)) < self.stream_size:
            raise ValueError("it is cut short")


class Container(NamedTuple):
    contents: memoryview | bytes
    """The file for a decoder. A PNG has only the chunks that its pixels depend on."""
    orientation: int = 1
    jpeg_size: tuple[int, int] | None = None
    """The height and width of a JPEG of grey or three colours, as libjpeg-turbo and nvJPEG take."""
    png: Png | None = None
    height_at: int | None = None
    """Where a JPEG has its height, unless it is progressive."""


def read(file: memoryview) -> Container:
    """Raises a ValueError for a file that is damaged."""
    start = bytes(file[:12])
    if start.startswith(_JPEG):
        return _jpeg(file)
    if start.startswith(_PNG):
        return _png(file)
    if start.startswith(b"RIFF") and start.endswith(b"WEBP"):
        return _webp(file)
    return Container(file)


def _jpeg(file: memoryview) -> Container:
    size, height_at, exif, at = None, None, b"", 2
    while at + 4 <= len(file):
        lead, marker, length = struct.unpack_from(">BBH", file, at)
        if lead != 0xFF or marker in (0, 0xFF):
            at += 1  # Padding, which decoders skip too.
            continue
        if marker == _START_OF_SCAN:
            size = size if size and min(size) else None
            return Container(file, _orientation(exif), size, height_at=height_at)
        if marker in _FRAMES and at + 10 <= len(file) and file[at + 9] in (1, 3):
            size = struct.unpack_from(">HH", file, at + 5)
            height_at = None if marker == _PROGRESSIVE else at + 5
        elif marker == _APP1 and file[at + 4 : at + 10] == _EXIF:
            # EXIF may go on in later segments, and only its first directory counts.
            exif += file[at + 10 : at + 2 + length]
        at += 2 + length
    return Container(file, _orientation(exif))


def _png(file: memoryview) -> Container:
    kept: dict[bytes, list[memoryview]] = {kind: [] for kind in _PIXEL_CHUNKS}
    exif, profile, at = None, None, len(_PNG)
    while at < len(file) and (kind := bytes(file[at + 4 : at + 8])) != b"IEND":
        end = at + 12 + int.from_bytes(file[at : at + 4], "big")
        if end > len(file):
            raise ValueError("it is cut short")
        data = file[at + 8 : end - 4]
        # A type that starts with a capital holds what the pixels depend on.
        if kind[:1] < b"a" and file[end - 4 : end] != _checksum(kind, data):
            raise ValueError("a checksum is wrong")
        if kind == b"IDAT" or (kind in kept and not kept[b"IDAT"]):
            kept[kind].append(file[at:end])
        elif kind == b"eXIf":
            exif = bytes(data)
        elif kind in (b"tEXt", b"zTXt", b"iTXt") and data[: len(_RAW_PROFILE)] == _RAW_PROFILE:
            profile = kind, bytes(data[len(_RAW_PROFILE) :])
        at = end
    if exif is None:
        exif = b"" if profile is None else _raw_profile(*profile)
    if not kept[b"IHDR"] or not kept[b"IDAT"]:
        raise ValueError("it is cut short")
    width, height, depth, colours, interlaced = struct.unpack_from(">IIBBxxB", kept[b"IHDR"][0], 8)
    if colours == _PALETTE and not kept[b"PLTE"]:
        raise ValueError("it lacks its palette")
    keys = [bytes(chunk[8:-4]) for chunk in kept.pop(b"tRNS")[-1:]]
    level = int.from_bytes(keys.pop(), "big") if keys and colours == _GREY else None
    # The checksum of a chunk that is not critical may be wrong, and Pillow would refuse it.
    transparency = [struct.pack(">I", len(k)) + b"tRNS" + k + _checksum(b"tRNS", k) for k in keys]
    bare = b"".join([_PNG, *kept[b"IHDR"], *kept[b"PLTE"], *transparency, *kept[b"IDAT"], _PNG_END])
    bits = depth * _SAMPLES.get(colours, 1)
    png = Png(
        depth, level, bool(interlaced), _stream_size(height, width, bits, interlaced), kept[b"IDAT"]
    )
    return Container(bare, _orientation(exif), png=png)


def _checksum(kind: bytes, data: memoryview | bytes) -> bytes:
    return zlib.crc32(data, zlib.crc32(kind)).to_bytes(4, "big")


def _stream_size(height: int, width: int, bits: int, interlaced: bool) -> int:
    """Returns the bytes of a PNG's rows, each of which starts with one for its filter."""
    sizes = [
        (len(range(top, height, down)), len(range(left, width, across)))
        for top, left, down, across in (_ADAM7 if interlaced else [(0, 0, 1, 1)])
    ]
    return sum(rows * (1 + (columns * bits + 7) // 8) for rows, columns in sizes if columns)


def _raw_profile(kind: bytes, text: bytes) -> bytes:
    """Returns the EXIF in the text after a chunk's keyword, or no bytes if that is damaged."""
    try:
        compressed = kind == b"zTXt" or (kind == b"iTXt" and text[0] != 0)
        if kind == b"zTXt":
            text = text[1:]
        elif kind == b"iTXt":  # A language, and the keyword in that language, come first.
            text = text[2:].split(b"\0", 2)[2]
        text = zlib.decompressobj().decompress(text, _MAX_TEXT) if compressed else text[:_MAX_TEXT]
        # An empty line, the profile's name and its length come first.
        digits = b"".join(text.split(b"\n", 3)[3].split())
        return bytes.fromhex(digits[: len(digits) // 2 * 2].decode())
    except (ValueError, IndexError, zlib.error):
        return b""


def _webp(file: memoryview) -> Container:
    end, at = 8 + int.from_bytes(file[4:8], "little"), 12
    if end > len(file):
        raise ValueError("it is cut short")
    while at + 8 <= end:
        kind, length = struct.unpack_from("<4sI", file, at)
        if kind == b"EXIF":
            return Container(file, _orientation(bytes(file[at + 8 : at + 8 + length])))
        at += 8 + length + length % 2
    return Container(file)


def _orientation(exif: bytes) -> int:
    """Looks through the first directory. A damaged one gives 1, which is upright, as in viewers."""
    if not exif:
        return 1
    while exif.startswith(_EXIF):
        exif = exif[len(_EXIF) :]
    order, value = "<" if exif[:1] == b"I" else ">", 1
    with contextlib.suppress(struct.error):
        (directory,) = struct.unpack_from(f"{order}I", exif, 4)
        for entry in range(*struct.unpack_from(f"{order}H", exif, directory)):
            tag, kind, data = struct.unpack_from(f"{order}HH4x4s", exif, directory + 2 + 12 * entry)
            if tag == _ORIENTATION and kind in _NUMBERS:
                (value,) = struct.unpack_from(order + _NUMBERS[kind], data)
    return value if 1 <= value <= 8 else 1
