"""Decodes a file: JPEG with libjpeg-turbo, and all else with Pillow. The rules are the JVM's."""

import contextlib
import io
import math
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import simplejpeg
from PIL import Image, UnidentifiedImageError

from spark_tensor import images
from spark_tensor._images import _containers, _jpeg_regions
from spark_tensor._images._geometry import Box
from spark_tensor._images._intact import Fingerprint
from spark_tensor._tensor._arrays import Array
from spark_tensor._tensor._errors import TensorError

# Where Pillow too refuses a file: a few bytes can claim any size.
MAX_PIXELS = 180_000_000
# The warnings after which libjpeg makes up the remaining pixels.
_DAMAGE = re.compile("truncated|premature end|bad huffman|instead of RST", re.IGNORECASE)
_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "GIF", "BMP")
_MODES = {"rgb": "RGB", "rgba": "RGBA", "gray": "L", "gray_alpha": "LA"}
_BITS_PER_SAMPLE = 258


class ImageFile:
    """An encoded image. `size` is the height and width once it is upright."""

    def __init__(self, contents: memoryview, how: images.Decode, may_pad: bool = False) -> None:
        """`may_pad` allows RGB pixels a fourth byte."""
        self.contents, self._how = contents, how
        self._form = "RGBX" if may_pad and how.mode == "rgb" else "RGB"
        self._opened: Any = None
        with self._refusing():
            found = _containers.read(contents)
            self._bare, self.orientation, size, self._png, self._height_at = found
            self.is_jpeg = size is not None
            """Whether it is one of grey or three colours, as libjpeg-turbo and nvJPEG take them."""
            if size is None:
                self._opened = self._open()
            self._stored: tuple[int, int] = size or self._opened.size[::-1]
            if self._stored[0] * self._stored[1] > MAX_PIXELS:
                raise ValueError(f"it is over the limit of {MAX_PIXELS} pixels")
            if size is None:
                # A TIFF is turned as it loads, and must not be by an orientation in XMP.
                self._opened.info.pop("xmp", None)
                self._opened.load()
                self._stored = self._opened.size[::-1]
            # Checking costs a second inflation, so it is done only where rows may be missing.
            if self._png and (self._png.is_interlaced or _ends_black(self._opened)):
                self._png.check_rows()
        self.orientation = self.orientation if how.upright else 1
        height, width = self._stored
        self.size: tuple[int, int] = (width, height) if self.orientation > 4 else (height, width)

    def pixels(self, reduction: int = 1, needed: Box | None = None) -> Array:
        """Returns uint8 of [height, width, channels]. Only a JPEG is reduced.

        With no reduction, pixels outside `needed` may be arbitrary, and rows below it absent.
        """
        with self._refusing():
            pixels = (
                self._turbo(reduction, needed) if self.is_jpeg else self._converted(self._opened)
            )
        turned = pixels.transpose(1, 0, 2) if self.orientation > 4 else pixels
        return np.flip(turned, mirrored(self.orientation)) if self.orientation > 1 else turned

    def _turbo(self, reduction: int, needed: Box | None) -> Array:
        height, width = (-(-length // reduction) for length in self._stored)
        # Only grey has indices, and Pillow tells.
        if self._how.mode != "index":
            try:
                if needed is not None and reduction == self.orientation == 1:
                    rgb = self._partly(needed)
                else:
                    rgb = simplejpeg.decode_jpeg(self.contents, min_height=height, min_width=width)
                return rgb if self._how.mode == "rgb" else self._converted(Image.fromarray(rgb))
            except ValueError as warning:  # It stops at harmless ones too.
                if _DAMAGE.search(str(warning)):
                    raise
        return self._converted(self._open())

    def _partly(self, needed: Box) -> Array:
        """Decodes at least some pixels, and all of a file that is not known to be intact."""
        at, rows = self._height_at, needed.top + needed.height
        if at is None or needed[2:] == self._stored:
            return np.asarray(simplejpeg.decode_jpeg(self.contents))
        fingerprint = Fingerprint(self.contents)
        if not fingerprint.is_intact():
            whole: Array = simplejpeg.decode_jpeg(self.contents)
            fingerprint.mark_intact()
            return whole
        height, form = min(rows + _jpeg_regions.MARGIN, self._stored[0]), self._form
        out = _unaligned(height, self._stored[1], len(form))
        if not _jpeg_regions.decode(self.contents, needed, out):
            # With a lower height in its header, the decoder stops there, and warns of the rest.
            shorter = bytearray(self.contents)
            shorter[at : at + 2] = height.to_bytes(2, "big")
            simplejpeg.decode_jpeg(shorter, form, buffer=out.reshape(-1), strict=False)
        return out[:rows]

    def _open(self) -> Any:
        return Image.open(io.BytesIO(self._bare), formats=_FORMATS)

    def _converted(self, image: Any) -> Array:
        if self._how.mode == "index":
            if image.mode not in ("P", "L", "1"):
                raise ValueError("it has no palette, and is no 8-bit grey, as the mode index needs")
            return np.atleast_3d(self._samples(image))
        pixels = self._colours(image)
        level = self._png.transparent_level if self._png else None
        if level is not None and self._how.mode in ("rgba", "gray_alpha"):
            pixels = pixels.copy()
            pixels[self._samples(image) == level, -1] = 0
        return pixels

    def _samples(self, image: Any) -> Array:
        """Returns one band as it is stored. Pillow stretches grey of 2 or 4 bits to 8."""
        samples = np.asarray(image)
        if image.mode != "L":
            return samples.astype(np.uint8) if image.mode == "1" else samples
        tags = getattr(image, "tag_v2", {})
        depth = self._png.depth if self._png else tags.get(_BITS_PER_SAMPLE, (8,))[0]
        return samples // (255 // (2**depth - 1)) if depth < 8 else samples

    def _colours(self, image: Any) -> Array:
        if image.mode.startswith("I;16"):
            image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
        elif image.mode in ("I", "F"):
            raise ValueError("its samples are no integers of up to 16 bits")
        elif image.mode == "LAB":
            raise ValueError("its colours are no RGB, grey or CMYK")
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


def _unaligned(*shape: int) -> Array:
    """libjpeg-turbo bypasses the processor's cache for a row that starts at a multiple of 32.

    This offset avoids that, and keeps pixels of four bytes aligned as words.
    """
    return np.empty(math.prod(shape) + 4, np.uint8)[4:].reshape(shape)


def _ends_black(image: Any) -> bool:
    return not any(image.crop((0, image.height - 1, image.width, image.height)).tobytes())


def mirrored(orientation: int) -> tuple[int, ...]:
    """Returns the axes to reverse, once those of an orientation above 4 have been swapped."""
    return ((), (1,), (0, 1), (0,))[(orientation - 1) % 4]
