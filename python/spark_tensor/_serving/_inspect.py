"""The command `spark-tensor inspect`. It runs none of a model's code."""

import json
import reprlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from spark_tensor._load import _opened
from spark_tensor._serving import _address, _registry, _weights
from spark_tensor._serving._manifest import DATA_FILE, WEIGHTS_FILES, Manifest, Port
from spark_tensor._storage._files import _retries
from spark_tensor._storage._snapshot import Snapshot
from spark_tensor._storage._store import BlockStore
from spark_tensor._tensor import _arrays
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._numbers import at_least

_TYPE_NAMES = {
    pa.null(): "other",
    pa.float16(): "float16",
    pa.float32(): "float32",
    pa.float64(): "float64",
}


def lines(path: str, rows: int = 5, verify: bool = False) -> Iterator[str]:
    """Describes a dataset or a model. With `verify`, damage raises once all of it has been listed."""
    at_least("--rows", rows, 0)
    if _registry.is_uri(path) or Path(path, _registry.MLMODEL).is_file():
        with _address.local_folder(path) as (folder, where):
            Manifest.read(folder, where)
            yield from _saved_model(folder / "manifest.json", verify)
    elif (file := Path(path, "manifest.json")).is_file():
        yield from _saved_model(file, verify)
    else:
        yield from _dataset(_opened.open(path), rows, verify)


def _saved_model(file: Path, verify: bool) -> Iterator[str]:
    try:
        manifest = json.loads(file.read_bytes())
        yield from list(_model(manifest, file.parent))
        if verify:
            yield verify_weights(
                file.with_name(WEIGHTS_FILES[manifest["weights"]]), manifest["sha256"]
            )
            if sha256 := manifest.get("dataSha256"):
                yield verify_weights(file.with_name(DATA_FILE), sha256)
    except TensorError:
        raise
    except (ValueError, LookupError, TypeError) as failure:
        raise TensorError(
            f"{file} is no model's manifest: {failure!r}. Save the model again."
        ) from failure


def _model(manifest: dict[str, Any], folder: Path) -> Iterator[str]:
    size = sum(each.stat().st_size for each in folder.glob("model.*"))
    yield f"a model of manifest version {manifest['version']}: {manifest['weights']} weights of {size:,} bytes"
    for part in ("inputs", "steps", "features", "outputs"):
        yield f"{part}:"
        for each in manifest[part]:
            yield (
                f"  {_step(each)}"
                if part == "steps"
                else f"  {each['name']}: {Port(**each).signature}"
            )
    for column, names in manifest.get("classes", {}).items():
        yield f"classes of {column}: {', '.join(names)}"
    if "embedding" in manifest:
        prompts = {name: text for name, text in manifest["embedding"]["prompts"].items() if text}
        yield f"It embeds text, after the prompt {manifest['steps'][0]['text']!r}. Its named prompts: {prompts}"
    if any(step["step"] == "python" for step in manifest["steps"]):
        yield "It has Python code, which runs only with --trust-code or trust_code=True."


def _step(step: dict[str, Any]) -> str:
    own = step.get("coding", step)
    if own["step"] == "python":
        needs = [f"Python {own['python']}", *(f"{n}=={v}" for n, v in own["packages"].items())]
        return f"python: {own['name']}, which needs {', '.join(needs)}"
    padded = ", ".join(each["column"] for each in own["columns"]) if own["step"] == "pad" else None
    return f"{own['step']}: {padded or own.get('output') or own.get('class')}"


def verify_weights(file: Path, sha256: str) -> str:
    remedy = "Copy or save the model again."
    try:
        found = _weights.checksum(file)
    except OSError as failure:
        raise TensorError(f"{file} cannot be read: {failure.strerror}. {remedy}") from failure
    if found != sha256:
        raise TensorError(f"{file} has changed since it was saved: its checksum differs. {remedy}")
    return f"verified: {file.name} matches its checksum"


def _dataset(data: _opened.Dataset, rows: int, verify: bool) -> Iterator[str]:
    store = _opened.view_of(data).store
    index = store.index
    yield f"{index.kind}: {len(data):,} rows, {len(index.rows):,} blocks, {index.sizes.sum():,} bytes"
    yield f"identity: {index.identity}"
    if isinstance(index, Snapshot):
        yield f"shuffled at writing: {'yes' if index.is_shuffled else 'no'}"
    yield "columns:"
    for field, kind in zip(index.fields, index.types, strict=True):
        yield f"  {field.name}: {field.spec or _TYPE_NAMES.get(kind, kind)}"
    if verify:
        yield from _verify_blocks(store)
    for number in range(min(rows, len(data))):
        row = data[number]
        yield f"row {number}:"
        for name, value in (row if isinstance(row, dict) else {data.columns[0]: row}).items():
            yield f"  {name}: {_ShortText().repr(value)}"


def _verify_blocks(store: BlockStore) -> Iterator[str]:
    """Fetches every block from where it is stored, and not from the cache, which could hide damage."""
    index, count = store.index, len(store.index.rows)

    def problem(block: int) -> str:
        try:
            with index.folder.naming(index.name(block)):
                index.fetch(block)
        except TensorError as damage:
            return str(damage)
        return ""

    problems = list(filter(None, _retries.in_parallel(problem, range(count), store.fetchers)))
    yield from (f"bad: {each}" for each in problems)
    if problems:
        raise TensorError(f"{len(problems):,} of {count:,} blocks are damaged or missing.")
    if isinstance(index, Snapshot):
        yield f"verified: all {count:,} blocks match their checksums"
    else:
        yield f"verified: all {count:,} blocks decode; checksums were compared only where the files have them"


class _ShortText(reprlib.Repr):
    """Abbreviates a cell. `reprlib` calls the method that is named for a value's type."""

    def __init__(self) -> None:
        super().__init__()
        self.maxstring = 60

    def repr_ndarray(self, array: _arrays.Array, level: int) -> str:
        first = list(array.flat[: self.maxlist + 1])
        return f"{_arrays.signature(array.dtype, array.shape)} {self.repr_list(first, level)}"

    def repr_bytes(self, value: bytes, level: int) -> str:
        return f"{len(value):,} bytes"

    def repr_instance(self, value: Any, level: int) -> str:
        return "null" if value is None else str(value)[: self.maxstring]
