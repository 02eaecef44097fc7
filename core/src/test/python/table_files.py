"""Writes the small Parquet files that the tests of tables and their loaders open."""

import datetime
import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

FOLDER = Path(sys.argv[1])
PLAIN = {"compression": "none", "use_dictionary": False}


def put(name, columns, notes=None, **options):
    (FOLDER / name).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns, metadata=notes), FOLDER / name, **options)


for x in range(5):
    put(f"{x}.parquet", {"x": [x]})

image = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2), np.uint8))
put("wide.parquet", {"x": [9], "w": [0.5], "image": image})
put("upper.parquet", {"x": [9], "W": [0.5]})
put("other.parquet", {"y": [9]})
stale = {"k": [9], "word": ["9"], "flag": [False], "t": [datetime.datetime(1999, 1, 1)], "n": [9]}
put("stale.parquet", stale)

for name, names in {"cats": ["cat", "dog"], "dogs": ["dog", "cat"]}.items():
    label = {"names": names, "_type": "ClassLabel"}
    features = {"label": label, "tags": {"feature": label, "_type": "List"}}
    notes = {"huggingface": json.dumps({"info": {"features": features}})}
    put(f"{name}.parquet", {"x": [0], "label": [0], "tags": [[1]]}, notes)
field = {"name": "x", "type": "long", "metadata": {"sparktensor.classes": ["ant", "bee"]}}
notes = {"org.apache.spark.sql.parquet.row.metadata": json.dumps({"fields": [field]})}
put("ants.parquet", {"x": [0]}, notes)

for name, middle in {"before": 15_000, "after": 7}.items():
    put(f"{name}.parquet", {"x": [*range(15_000), middle, *range(15_001, 30_000)]}, **PLAIN)

put("ids.parquet", {"id": range(200, 237)})
for part in range(20):
    rows = range(200 * part, 200 * (part + 1))
    documents = {"id": rows, "text": ["x" * 1000] * 200}
    put(f"documents.parquet/{part:02}.parquet", documents, write_statistics=False)
for names in (["cat", "dog"], ["dog", "cat"]):
    field = {"name": "label", "type": "long", "metadata": {"sparktensor.classes": names}}
    notes = {"org.apache.spark.sql.parquet.row.metadata": json.dumps({"fields": [field]})}
    put(f"{names[0]}_first.parquet", {"label": [0, 1]}, notes)

put("text.parquet", {"text": ["x" * 5000] * 400}, row_group_size=100)
put("sparse.parquet", {"text": [*[""] * 399, "x" * 5000]})
put("large.parquet", {"text": [str(i % 10) * 50_000 for i in range(200)]}, **PLAIN)
