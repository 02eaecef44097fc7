"""The fastest CRC-32 that is installed."""

try:
    from zlib_ng import zlib_ng as zlib
except ImportError:  # As where this package came with the jar. This is a quarter as fast.
    import zlib  # type: ignore[no-redef]

crc32 = zlib.crc32
