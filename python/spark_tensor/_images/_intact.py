"""The JPEGs that this process has decoded to their end with no warning. Java has the same.

Damage anywhere in a JPEG shows only where its data ends too soon or too late. So a decoder may skip
what a crop leaves out only in a file that is known to be intact, or the crop would decide whether
the file is refused.
"""

import numpy as np

from spark_tensor._block._checksums import crc32

# Files that share a place replace each other, and are then decoded in full again.
_PLACES = 1 << 22
_CHECKSUMS = np.zeros(_PLACES, np.uint32)


class Fingerprint:
    """A file's checksum, at a place that also depends on its length."""

    def __init__(self, contents: memoryview) -> None:
        self._checksum = crc32(contents)
        self._place = (self._checksum + len(contents)) % _PLACES

    def is_intact(self) -> bool:
        return bool(_CHECKSUMS[self._place] == self._checksum != 0)

    def mark_intact(self) -> None:
        _CHECKSUMS[self._place] = self._checksum
