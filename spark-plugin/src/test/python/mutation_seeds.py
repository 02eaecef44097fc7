"""Writes small files that reach the parts of the parsers which the fixtures do not."""

import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

FOLDER = Path(sys.argv[1])
PIXELS = np.random.default_rng(4).integers(0, 9, (6, 8, 3), np.uint8)
WORDS = ["more than twelve bytes", None, "b"] * 2

np.savez(FOLDER / "stored.npz", x=np.asfortranarray(PIXELS), names=np.array(list("abcdef")))

tensors = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(PIXELS)})
pq.write_table(tensors, FOLDER / "dictionary.parquet", compression="none")
for encoding in ("PLAIN", "BYTE_STREAM_SPLIT"):
    pq.write_table(
        tensors,
        FOLDER / f"{encoding}.parquet",
        compression="none",
        use_dictionary=False,
        column_encoding=encoding,
        data_page_version="2.0",
    )

mixed = pa.table(
    {
        "x": tensors["x"],
        "words": pa.array(WORDS),
        "views": pa.array(WORDS, pa.string_view()),
        "category": pa.array(WORDS).dictionary_encode(),
        "nested": pa.array([[{"a": 1, "b": None}], None, []] * 2),
        "map": pa.array([[("k", True)]] * 6, pa.map_(pa.string(), pa.bool_())),
        "price": pa.array(range(6), pa.decimal128(5, 2)),
        "day": pa.array(range(6), pa.date64()),
        "at": pa.array(range(6), pa.timestamp("ms", "UTC")),
    }
)
for codec, writer in {
    None: pa.ipc.new_file,
    "lz4": pa.ipc.new_stream,
    "zstd": pa.ipc.new_file,
}.items():
    options = pa.ipc.IpcWriteOptions(compression=codec)
    with writer(FOLDER / f"{codec}.arrow", mixed.schema, options=options) as out:
        out.write_table(mixed, 4)

exif = Image.Exif()
exif[0x112] = 6
for name, mode in {"rgb.jpg": "RGB", "cmyk.jpg": "CMYK", "palette.png": "P"}.items():
    Image.fromarray(PIXELS).convert(mode).save(FOLDER / name, exif=exif)
