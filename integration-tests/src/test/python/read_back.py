"""Prints what NumPy, PyArrow and safetensors read from the one file in each folder."""

import json
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401 - gives NumPy bfloat16
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from listing import stacked, tensors


def arrow_column(column):
    kind = getattr(column.type, "extension_name", None)
    if kind is None:
        return {"type": "string", "rows": column.to_pylist()}
    rows = column.combine_chunks().storage.to_pylist()
    if kind == "arrow.fixed_shape_tensor":
        dtype = np.dtype(column.type.value_type.to_pandas_dtype())
        rows = [row if row is None else {"data": row, "shape": column.type.shape} for row in rows]
    else:
        assert kind == "arrow.variable_shape_tensor"
        dtype = np.dtype(column.type.storage_type["data"].type.value_type.to_pandas_dtype())
    arrays = [row and np.array(row["data"], dtype).reshape(row["shape"]) for row in rows]
    return tensors("fixed" if "fixed" in kind else "ragged", dtype, arrays)


def read(folder):
    (path,) = Path(folder).glob("part-*")
    if path.suffix == ".npy":
        return {"value": stacked(np.load(path))}
    if path.suffix == ".safetensors":
        return {name: stacked(each) for name, each in safetensors.numpy.load_file(path).items()}
    table = pq.read_table(path) if path.suffix == ".parquet" else pa.ipc.open_file(path).read_all()
    table.validate(full=True)
    return {name: arrow_column(table[name]) for name in table.column_names}


print(json.dumps([read(folder) for folder in sys.argv[1:]]))
