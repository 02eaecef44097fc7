"""Prints the rows and columns of the blocks in a folder, as PyArrow alone reads them."""

import sys
from collections import Counter
from pathlib import Path

import pyarrow as pa

rows = Counter()
for path in Path(sys.argv[1]).iterdir():
    with path.open("rb") as file:
        if file.read(6) != b"ARROW1":
            continue
    reader = pa.ipc.open_file(pa.memory_map(str(path)))
    assert reader.num_record_batches == 1
    batch = reader.get_batch(0)
    batch.validate(full=True)
    rows[", ".join(f"{field.name} {field.type}" for field in batch.schema)] += len(batch)
print(dict(rows))
