"""Decodes a file: JPEG with libjpeg-turbo, and all else with Pillow. The rules are the JVM's."""

import contextlib
import io
import re
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from spark_tensor import images
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

# Where Pillow too refuses a file: a few bytes can claim any size.
MAX_PIXELS = 180_000_000
# The warnings after which libjpeg makes up the remaining pixels.
_DAMAGE = re.compile("truncated|premature end|bad huffman|instead of RST", re.IGNORECASE)
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP")
_MODES = {"rgb": "RGB", "rgba": "RGBA", "gray": "L", "gray_alpha": "LA"}
_EXIF, _ORIENTATION = b"Exif\0\0", 0x112
_APP1, _START_OF_SCAN, _FRAMES = 0xE1, 0xDA, (0xC0, 0xC1, 0xC2)


class File:
    """Its `size` is read at once, and is that of the upright image."""

    def __init__(self, contents: memoryview, how: images.Decode) -> None:
        self.contents, self._how = contents, how
        self._opened: Any = None
        with self._refusing():
            self._stored, self.orientation = _jpeg_header(contents)
            self.is_jpeg = min(self._stored) > 0
            """Whether it is one of grey or three colours, as libjpeg-turbo and nvJPEG take them."""
            if not self.is_jpeg:
                self._opened = self._open()
                self._stored, self.orientation = self._opened.size[::-1], 1
            if self._stored[0] * self._stored[1] > MAX_PIXELS:
                raise ValueError(f"it is over the limit of {MAX_PIXELS} pixels")
            if not self.is_jpeg:
                # A PNG may have its EXIF after the pixels, and a TIFF is turned as it loads.
                self._opened.load()
                self._stored, self.orientation = self._opened.size[::-1], _noted(self._opened)
        self.orientation = self.orientation if how.upright else 1
        height, width = self._stored
        self.size: tuple[int, int] = (width, height) if self.orientation > 4 else (height, width)

    def pixels(self, reduction: int = 1) -> Array:
        """Returns uint8 of [height, width, channels]. Only a JPEG is reduced."""
        with self._refusing():
            pixels = self._turbo(reduction) if self.is_jpeg else self._converted(self._opened)
        turned = pixels.transpose(1, 0, 2) if self.orientation > 4 else pixels
        return np.flip(turned, mirrored(self.orientation)) if self.orientation > 1 else turned

    def _turbo(self, reduction: int) -> Array:
        height, width = (-(-length // reduction) for length in self._stored)
        # Only grey has indices, and Pillow tells.
        if self._how.mode != "index":
            try:
                rgb: Array = simplejpeg.decode_jpeg(
                    self.contents, min_height=height, min_width=width
                )
                return rgb if self._how.mode == "rgb" else self._converted(Image.fromarray(rgb))
            except ValueError as warning:  # It stops at harmless ones too.
                if _DAMAGE.search(str(warning)):
                    raise
        return self._converted(self._open())

    def _open(self) -> Any:
        return Image.open(io.BytesIO(self.contents), formats=_FORMATS)

    def _converted(self, image: Any) -> Array:
        if self._how.mode == "index":
            if image.mode not in ("P", "L", "1"):
                raise ValueError("it has no palette, and is no 8-bit grey, as the mode index needs")
            indices = np.asarray(image)
            return np.atleast_3d(indices.astype(np.uint8) if image.mode == "1" else indices)
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode in ("I", "F"):
            raise ValueError("its samples are no integers of up to 16 bits")
        elif image.mode in ("P", "CMYK") or "transparency" in image.info:
            image = image.convert("RGBA")
        return np.atleast_3d(np.asarray(image.convert(_MODES[self._how.mode])))

    @contextlib.contextmanager
    def _refusing(self) -> Iterator[None]:
        try:
            yield
        except MemoryError:
            raise
        except Exception as failure:  # Pillow's readers raise all kinds.
            unknown = isinstance(failure, UnidentifiedImageError)
            cause = "it is no JPEG, PNG, WebP, TIFF, GIF or BMP" if unknown else str(failure)
            raise TensorError(
                f"Cannot decode an image of {len(self.contents)} bytes: {cause.rstrip('.')}. "
                "Repair or remove it."
            ) from failure


def mirrored(orientation: int) -> tuple[int, ...]:
    """Returns the axes to reverse, once those of an orientation above 4 have been swapped."""
    return ((), (1,), (0, 1), (0,))[(orientation - 1) % 4]


def _jpeg_header(file: memoryview) -> tuple[tuple[int, int], int]:
    """Returns the size, or zeros, and the orientation. Pillow would hold the GIL ten times as long."""
    size, orientation = (0, 0), 1
    at = 2 if bytes(file[:3]) == b"\xff\xd8\xff" else len(file)
    while at + 10 <= len(file) and file[at] == 0xFF and file[at + 1] != _START_OF_SCAN:
        marker, length = struct.unpack_from(">BH", file, at + 1)
        if marker in _FRAMES and file[at + 9] in (1, 3):
            size = struct.unpack_from(">HH", file, at + 5)
        elif marker == _APP1 and file[at + 4 : at + 10] == _EXIF:
            orientation = _orientation(file[at + 10 : at + 2 + length])
        at += 1 if marker == 0xFF else 2 + length
    whole = file[at : at + 2] == bytes([0xFF, _START_OF_SCAN])
    return size if whole else (0, 0), orientation


def _noted(image: Any) -> int:
    """Pillow's own reading would take an orientation from XMP too, which the JVM does not."""
    exif = image.info.get("exif") or b""
    with contextlib.suppress(ValueError):
        text = image.info.get("Raw profile type exif", "")
        exif = exif or bytes.fromhex("".join(text.split("\n")[3:]))
    return _orientation(exif.removeprefix(_EXIF).removeprefix(_EXIF))


def _orientation(tiff: memoryview | bytes) -> int:
    """Looks through the first directory. A damaged one gives no orientation, as in viewers."""
    order = "<" if tiff[:1] == b"I" else ">"
    with contextlib.suppress(struct.error):
        (directory,) = struct.unpack_from(f"{order}I", tiff, 4)
        for entry in range(*struct.unpack_from(f"{order}H", tiff, directory)):
            tag, value = struct.unpack_from(f"{order}H6xH", tiff, directory + 2 + 12 * entry)
            if tag == _ORIENTATION and 1 <= value <= 8:
                return int(value)
    return 1
