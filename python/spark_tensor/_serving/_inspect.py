"""Describes a snapshot, a table or a model. It runs none of a model's code."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from spark_tensor._load import _opened
from spark_tensor._serving._loaded import signature
from spark_tensor._tensor._errors import TensorError


def lines(path: str) -> Iterator[str]:
    file = Path(path, "manifest.json")
    if not file.is_file():
        return _data(_opened.open(path))
    try:
        return iter(list(_model(json.loads(file.read_bytes()), file.parent)))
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
            yield f"  {_step(each)}" if part == "steps" else f"  {each['name']}: {signature(each)}"
    for column, names in manifest.get("classes", {}).items():
        yield f"classes of {column}: {', '.join(names)}"
    if any(step["step"] == "python" for step in manifest["steps"]):
        yield "It has Python code, which runs only with --trust-code or trust_code=True."


def _step(step: dict[str, Any]) -> str:
    own = step.get("coding", step)
    if own["step"] == "python":
        needs = [f"Python {own['python']}", *(f"{n}=={v}" for n, v in own["packages"].items())]
        return f"python: {own['name']}, which needs {', '.join(needs)}"
    padded = ", ".join(each["column"] for each in own["columns"]) if own["step"] == "pad" else None
    return f"{own['step']}: {padded or own.get('output') or own.get('class')}"


def _data(data: _opened.Dataset) -> Iterator[str]:
    catalog = _opened.store_of(data).index
    version = "" if catalog.version is None else f" at version {catalog.version}"
    yield (
        f"{catalog.kind}{version}: {len(data):,} rows, {len(catalog.rows):,} blocks, "
        f"{int(np.sum(catalog.sizes)):,} bytes"
    )
    yield f"identity: {catalog.identity}"
    yield "columns:"
    for field, kind in zip(catalog.fields, catalog.types, strict=True):
        yield f"  {field.name}: {field.spec or kind}"
