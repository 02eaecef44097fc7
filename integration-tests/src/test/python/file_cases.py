"""Writes relatives of the fixtures into a folder, with an expected.json of their own."""

import datetime as dt
import decimal
import json
import math
import pickle
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import safetensors.numpy
from listing import stacked, tensors

FOLDER = Path(sys.argv[1])
RANDOM = np.random.default_rng(4)
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
FLOATS = ["float16", "float32", "float64"]
DTYPES = ["bool", *INTEGERS, *FLOATS]
EXPECTED = {}


def draw(dtype, *shape):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return RANDOM.integers(info.min, info.max, shape, dtype, endpoint=True)
    normal = RANDOM.normal(size=shape)
    return normal > 0 if dtype.kind == "b" else normal.astype(dtype)


def expect(name, **entry):
    EXPECTED[name] = entry
    return FOLDER / name


def numpy_files():
    arrays = {}
    for dtype in DTYPES:
        for order in "<>":
            array = draw(dtype, 7, 2, 3).astype(np.dtype(dtype).newbyteorder(order))
            key = dtype + ("_big" if order == ">" else "")
            arrays |= {key: array, key + "_f": np.asfortranarray(array), key + "_1": array[:, 0, 0]}
    arrays["empty"] = draw("int8", 7, 0, 2)
    columns = {name: stacked(array) for name, array in arrays.items()}
    for name, text in {"text": ["a", "", "größe 😀"], "raw": [b"ab", b"", b"c"]}.items():
        arrays[name] = np.array(text + text + text[:1])
        rows = [each if name == "text" else each.decode() for each in arrays[name].tolist()]
        columns[name] = {"type": "string" if name == "text" else "binary", "rows": rows}
    np.savez(expect("stored.npz", columns=columns), **arrays)
    np.savez_compressed(expect("deflated.npz", columns=columns), **arrays)
    for version in (1, 2, 3):
        array = np.asfortranarray(draw("uint16", 300, 5, 2)).astype(">u2")
        with expect(f"V{version}.NPY", columns={"value": stacked(array)}).open("wb") as file:
            np.lib.format.write_array(file, array, (version, 0))
    arrays = {dtype: draw(dtype, 9, 4) for dtype in DTYPES}
    arrays |= {"brain": draw(ml_dtypes.bfloat16, 9, 2), "one": draw(ml_dtypes.bfloat16, 9)}
    path = expect("all.safetensors", columns={key: stacked(each) for key, each in arrays.items()})
    safetensors.numpy.save_file(arrays, path, {"format": "np"})

    np.save(expect("complex.npy", refused="c16"), np.zeros((2, 2), complex))
    np.save(expect("records.npy", refused="structured"), np.zeros(2, [("a", "i4")]))
    np.save(expect("scalar.npy", refused="no axis"), np.int8(1))
    np.savez(expect("objects.npz", refused="never loaded"), x=np.array([{}, {}]))
    np.savez(expect("splits.npz", refused='"test" has 2'), train=np.zeros(3), test=np.zeros(2))
    for name, rows in {"flipped.npz": 1, "flipped_and_split.npz": 200}.items():
        np.savez(expect(name, refused="checksum"), x=np.zeros((rows, 9000), "u1"))
        flipped = bytearray((FOLDER / name).read_bytes())
        flipped[5000] = 1
        (FOLDER / name).write_bytes(flipped)
    expect("pickle.npy", refused="never loaded").write_bytes(pickle.dumps(np.zeros(2)))
    with expect("twice.npy", refused="after its array").open("wb") as file:
        np.save(file, np.zeros(2))
        np.save(file, np.zeros(2))
    with expect("boast.npy", refused="truncated").open("wb") as file:
        header = {"descr": "<f8", "fortran_order": False, "shape": (10**15, 10**15)}
        np.lib.format.write_array_header_1_0(file, header)


def tensor_field(name, extension, metadata, array):
    keys = {"ARROW:extension:name": extension, "ARROW:extension:metadata": metadata}
    return pa.field(name, array.type, metadata=keys), array


def lists(rows, dtype, kind):
    return pa.array([None if row is None else row.ravel() for row in rows], kind(dtype))


def structs(rows, dtype, data_kind, shape_type):
    whole = [np.zeros((0, 0), dtype.to_pandas_dtype()) if row is None else row for row in rows]
    return pa.StructArray.from_arrays(
        [lists(whole, dtype, data_kind), pa.array([row.shape for row in whole], shape_type)],
        ["data", "shape"],
        mask=pa.array([row is None for row in rows]),
    )


def tensor_table():
    fields, columns = [], {}
    for name in DTYPES:
        dtype = pa.from_numpy_dtype(name)
        fixed = [None if i % 7 == 3 else draw(name, 3, 5) for i in range(30)]
        ragged = [None if i % 7 == 0 else draw(name, i % 4, 3) for i in range(30)]
        flat = lists(fixed, dtype, lambda element: pa.list_(element, 15))
        parts = structs(ragged, dtype, pa.list_, pa.list_(pa.int32(), 2))
        turned = '"permutation":[1,0]'
        forms = {
            "fixed": ("arrow.fixed_shape_tensor", '{"shape":[3,5]}', flat),
            "ragged": ("arrow.variable_shape_tensor", '{"uniform_shape":[null,3]}', parts),
        }
        if name in ("bool", "uint8", "float16", "int64"):
            ray = structs(ragged, dtype, pa.large_list, pa.list_(pa.int64()))
            forms |= {
                "fixed_turned": (forms["fixed"][0], '{"shape":[3,5],' + turned + "}", flat),
                "ragged_turned": (forms["ragged"][0], "{" + turned + "}", parts),
                "fixed_ray": ("ray.data.arrow_tensor", "[3, 5]", lists(fixed, dtype, pa.list_)),
                "fixed_ray2": (
                    "ray.data.arrow_tensor_v2",
                    pickle.dumps((3, 5), 5),
                    lists(fixed, dtype, pa.large_list),
                ),
                "ragged_ray": ("ray.data.arrow_variable_shaped_tensor", pickle.dumps(2, 2), ray),
            }
        for form, stored in forms.items():
            fields.append(tensor_field(f"{name}_{form}", *stored))
            kind = form.split("_")[0]
            rows = fixed if kind == "fixed" else ragged
            if form.endswith("turned"):
                rows = [None if row is None else row.T for row in rows]
            columns[f"{name}_{form}"] = tensors(kind, name, rows)
    return fields, columns


def plain_columns(ipc):
    noon = dt.datetime(2020, 1, 2, 12, 0, 0, 5)
    words = ["more than twelve bytes", None, "é"]
    cases = {
        "id": (pa.array([1, None, 2**53 + 1]), "bigint", ["1", None, str(2**53 + 1)]),
        "u8": (pa.array([255, 0, 1], pa.uint8()), "smallint", ["255", "0", "1"]),
        "u64": (pa.array([2**64 - 1] * 3, pa.uint64()), "decimal(20,0)", [str(2**64 - 1)] * 3),
        "flag": (pa.array([True, False, None]), "boolean", ["true", "false", None]),
        "word": (pa.array(words), "string", words),
        "large": (pa.array(words, pa.large_string()), "string", words),
        "category": (pa.array(words).dictionary_encode(), "string", words),
        "day": (pa.array([noon.date()] * 3), "date", ["2020-01-02"] * 3),
        "noon": (pa.array([noon] * 3), "timestamp_ntz", [str(noon)] * 3),
        "price": (pa.array([decimal.Decimal("-1.25")] * 3), "decimal(3,2)", ["-1.25"] * 3),
        "list": (pa.array([[1.5, None], [], None]), "array<double>", ["[1.5, null]", "[]", None]),
        "pair": (
            pa.array([{"a": 1, "b": "x"}, None, {"a": None, "b": "y"}]),
            "struct<a:bigint,b:string>",
            ["{1, x}", None, "{null, y}"],
        ),
        "map": (
            pa.array([[("k", 1)], [], None], pa.map_(pa.string(), pa.int32())),
            "map<string,int>",
            ["{k -> 1}", "{}", None],
        ),
    }
    if ipc:
        cases |= {
            "view": (pa.array(words, pa.string_view()), "string", words),
            "nanos": (pa.array([noon] * 3, pa.timestamp("ns")), "timestamp_ntz", [str(noon)] * 3),
            "half": (pa.array(np.float16([0.5, 1, 2])), "float", ["0.5", "1.0", "2.0"]),
        }
    arrays = {name: pa.concat_arrays([case[0]] * 10) for name, case in cases.items()}
    fields = [(pa.field(name, array.type), array) for name, array in arrays.items()]
    return fields, {name: {"type": case[1], "rows": case[2] * 10} for name, case in cases.items()}


def table_of(fields):
    return pa.table([array for _, array in fields], schema=pa.schema([each for each, _ in fields]))


def arrow_files():
    fields, columns = tensor_table()
    others, described = plain_columns(ipc=True)
    table = table_of(others[:6] + fields + others[6:])
    for form, writer in {"arrow": pa.ipc.new_file, "arrows": pa.ipc.new_stream}.items():
        for codec, rows in ((None, 11), ("lz4", 30), ("zstd", 4)):
            path = expect(f"{codec}.{form}", columns=columns | described)
            options = pa.ipc.IpcWriteOptions(compression=codec)
            with writer(path, table.schema, options=options) as out:
                out.write_table(table, rows)

    # LZ4 blocks that refer to earlier ones, and buffers larger than the reader's window.
    big = np.tile(draw("int64", 3, 500), (100, 1))
    one = pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(big)})
    path = expect("linked.feather", columns={"x": stacked(big)})
    with pa.ipc.new_file(
        path, one.schema, options=pa.ipc.IpcWriteOptions(compression="lz4")
    ) as out:
        out.write_table(one)

    # Types that Spark lacks, in more rows than are decoded at once.
    ids = range(9000)
    converted = {
        "u32": (pa.array([2**32 - 1 - i for i in ids], pa.uint32()), "bigint"),
        "u64": (pa.array([2**64 - 1 - i for i in ids], pa.uint64()), "decimal(20,0)"),
        "wide": (pa.array([-(10**25) - i for i in ids], pa.decimal256(30, 0)), "decimal(30,0)"),
        "day": (pa.array([86_400_000 * i for i in ids], pa.date64()), "date"),
        "text": (pa.array([str(i) * (i % 50) for i in ids]), "string"),
        "codes": (pa.array([i % 7 for i in ids], pa.uint8()).dictionary_encode(), "smallint"),
        "bytes": (pa.array([[255, i % 9] for i in ids], pa.list_(pa.uint8())), "array<smallint>"),
    }
    long = pa.table({name: array for name, (array, _) in converted.items()})
    listed = {
        name: {"type": kind, "rows": [str(each) for each in array.to_pylist()]}
        for name, (array, kind) in converted.items()
    }
    with pa.ipc.new_file(expect("converted.arrow", columns=listed), long.schema) as out:
        out.write_table(long)

    batches = [pa.record_batch({"w": pa.array(w).dictionary_encode()}) for w in ("a", "ab", "c")]
    path = expect("deltas.arrow", columns={"w": {"type": "string", "rows": list("aabc")}})
    options = pa.ipc.IpcWriteOptions(emit_dictionary_deltas=True)
    with pa.ipc.new_stream(path, batches[0].schema, options=options) as out:
        for batch in batches:
            out.write_batch(batch)

    others, described = plain_columns(ipc=False)
    table = table_of(others[:6] + fields + others[6:])
    leaves = "{0}_fixed.list.element {0}_ragged.data.list.element"
    encodings = {
        "split": dict.fromkeys([*INTEGERS, *FLOATS], "BYTE_STREAM_SPLIT"),
        "delta": dict.fromkeys(INTEGERS, "DELTA_BINARY_PACKED")
        | {"bool": "RLE", "float16": "DELTA_BYTE_ARRAY"},
    }
    variants = {
        "default": {},
        "old": {"version": "1.0", "compression": "gzip", "use_compliant_nested_type": False},
        "small_pages": {"data_page_size": 1, "write_batch_size": 7, "use_dictionary": False},
        "full_dictionary": {"dictionary_pagesize_limit": 16, "write_batch_size": 20},
        "pages_v2": {"data_page_version": "2.0", "compression": "zstd", "data_page_size": 50},
        "lz4": {"compression": "lz4", "row_group_size": 30},
    }
    for name, chosen in encodings.items():
        by_leaf = {leaf: chosen[each] for each in chosen for leaf in leaves.format(each).split()}
        variants[name] = {
            "use_dictionary": False,
            "column_encoding": by_leaf,
            "compression": "none",
        }
    for name, options in variants.items():
        path = expect(f"{name}.parquet", columns=columns | described)
        pq.write_table(table, path, **({"row_group_size": 13} | options))

    ray = "ray.data.arrow_tensor_v2"
    refused = {
        "opcode": (pickle.dumps(math.sqrt), [[1]]),
        "null inside": ("[2]", [[1, None]]),
        "has 3 elements": ("[2]", [[1, 2, 3]]),
        "cannot hold utf8": ("[1]", [["a"]]),
    }
    for cause, (metadata, rows) in refused.items():
        table = table_of([tensor_field("x", ray, metadata, pa.array(rows))])
        pq.write_table(table, expect(f"{cause[:3]}.parquet", refused=cause))
        with pa.ipc.new_file(expect(f"{cause[:3]}.arrow", refused=cause), table.schema) as out:
            out.write_table(table)


numpy_files()
arrow_files()
(FOLDER / "expected.json").write_text(json.dumps(EXPECTED))
