"""Writes snapshots from the manual's description alone, and runs simulated ranks."""

import json
import zlib

import numpy as np
import pyarrow as pa
from conftest import ROOT

GOLDEN = ROOT / "integration-tests/src/test/snapshots/1"
WIDTH = 64


def write(folder, counts, **keys):
    """Row i has the id i, and an x of WIDTH bytes that are all its low byte."""
    (folder / "_blocks").mkdir(parents=True)
    notes = {"sparktensor.dtype": "uint8", "sparktensor.shape": f"[{WIDTH}]"}
    schema = pa.schema([("id", pa.int64()), pa.field("x", pa.binary(WIDTH), metadata=notes)])
    blocks, first = [], 0
    for count in counts:
        ids, file = np.arange(first, first + count), f"_blocks/{len(blocks):03}.arrow"
        x = pa.py_buffer(np.repeat(ids.astype(np.uint8), WIDTH))
        with pa.ipc.new_file(str(folder / file), schema) as out:
            cells = pa.Array.from_buffers(schema[1].type, count, [None, x])
            out.write_batch(pa.record_batch([ids, cells], schema))
        contents, first = (folder / file).read_bytes(), first + count
        blocks.append(
            {"file": file, "rows": count, "bytes": len(contents), "crc32": zlib.crc32(contents)}
        )
    columns = [
        {"name": "id", "kind": "number", "signature": "int64[]"},
        {"name": "x", "kind": "fixed", "signature": f"uint8[{WIDTH}]"},
    ]
    manifest = {"version": 1, "columns": columns, "blocks": blocks, **keys}
    (folder / "snapshot.json").write_text(json.dumps(manifest))
    return folder


def batch_ids(batches):
    found = []
    for batch in batches:
        assert "x" not in batch or (np.asarray(batch["x"]).T == np.asarray(batch["id"]) % 256).all()
        found.append(batch["id"].tolist())
    return found


def ids_by_rank(data, workers, state=None, **options):
    """Returns each rank's batches of ids."""
    found = []
    for rank in range(workers):
        with data.loader(rank=rank, world_size=workers, use_torch=False, **options) as loader:
            if state is not None:
                loader.load_state_dict(state)
            found.append(batch_ids(loader))
    return found


def ids_by_step(data, workers, state=None, **options):
    """Returns each step's ids, of all ranks together and sorted."""
    return [
        sorted_ids(step) for step in zip(*ids_by_rank(data, workers, state, **options), strict=True)
    ]


def sorted_ids(batches):
    return sorted(each for batch in batches for each in batch)
