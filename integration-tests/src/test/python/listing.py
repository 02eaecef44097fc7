"""Describes columns in the form of fixtures/expected.json."""


def tensors(kind, dtype, rows):
    cells = [None if row is None else {"shape": row.shape, "values": values(row)} for row in rows]
    return {"kind": kind, "dtype": str(dtype), "rows": cells}


def stacked(array):
    if array.ndim == 1:
        return {"kind": "plain", "dtype": array.dtype.name, "rows": values(array)}
    return tensors("fixed", array.dtype.name, array)


def values(array):
    return (array if array.dtype.kind in "biu" else array.astype("float64")).ravel().tolist()
