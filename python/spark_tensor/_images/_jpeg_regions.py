"""Decodes one region of a JPEG, where the machine has libjpeg-turbo 3. Java has the same.

simplejpeg has the same decoder inside, but takes no region.
"""

import ctypes
import functools
import sys
from ctypes import c_int, c_size_t, c_void_p

import pyarrow as pa

from spark_tensor._images._geometry import Box
from spark_tensor._tensor._arrays import Array

_LIBRARY = "libturbojpeg.0.dylib" if sys.platform == "darwin" else "libturbojpeg.so.0"
# From turbojpeg.h. A region starts at a multiple of the MCU's width, which is 8, 16 or 32.
_DECOMPRESS, _RGB, _RGBX, _WIDEST_MCU = 1, 0, 2, 32
# A pixel's colour is interpolated from up to so many pixels on each side.
MARGIN = 2


class _Region(ctypes.Structure):
    _fields_ = (("x", c_int), ("y", c_int), ("w", c_int), ("h", c_int))


class _Api:
    def __init__(self) -> None:
        # The short calls keep the GIL, since taking it back can cost more than they do.
        short, long = ctypes.PyDLL(_LIBRARY), ctypes.CDLL(_LIBRARY)
        self.init, self.destroy = short.tj3Init, short.tj3Destroy
        self.read_header, self.set_region = short.tj3DecompressHeader, short.tj3SetCroppingRegion
        self.decompress = long.tj3Decompress8
        self.init.argtypes, self.init.restype = [c_int], c_void_p
        self.destroy.argtypes, self.destroy.restype = [c_void_p], None
        self.read_header.argtypes = [c_void_p, c_void_p, c_size_t]
        self.set_region.argtypes = [c_void_p, _Region]
        self.decompress.argtypes = [c_void_p, c_void_p, c_size_t, c_void_p, c_int, c_int]


@functools.cache
def api() -> _Api | None:
    try:
        return _Api()
    except (OSError, AttributeError):  # There is no such library, or it is version 2.
        return None


def decode(file: memoryview, needed: Box, out: Array) -> bool:
    """Writes at least the `needed` pixels to their places in `out`, as RGB or RGBX.

    It returns False if the library is absent, or cannot crop a file of this subsampling.
    """
    if (calls := api()) is None or not (handle := calls.init(_DECOMPRESS)):
        return False
    try:
        _, width, size = out.shape
        left = max(0, needed.left - MARGIN) // _WIDEST_MCU * _WIDEST_MCU
        right = min(width, needed.left + needed.width + MARGIN)
        source, form = pa.py_buffer(file).address, _RGB if size == 3 else _RGBX
        target = pa.py_buffer(out).address + (needed.top * width + left) * size
        return not (
            calls.read_header(handle, source, len(file))
            or calls.set_region(handle, _Region(left, needed.top, right - left, needed.height))
            or calls.decompress(handle, source, len(file), target, width * size, form)
        )
    finally:
        calls.destroy(handle)
