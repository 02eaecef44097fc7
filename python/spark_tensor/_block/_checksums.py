"""The fastest CRC-32 that is installed."""

try:
    from zlib_ng import zlib_ng as zlib
except ImportError:  # As where this package came with the jar. This is a quarter as fast.
    import zlib  # type: ignore[no-redef]

crc32 = zlib.crc32


def _combine_by_zeros(first: int, second: int, length: int) -> int:
    zeros = bytes(length)
    return int(crc32(zeros, first) ^ crc32(zeros) ^ second)


# Takes the checksums of two pieces and the second's length, and gives that of both together.
crc32_combine = getattr(zlib, "crc32_combine", _combine_by_zeros)
