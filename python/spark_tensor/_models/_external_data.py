"""Copies a user's ONNX file, and joins any files of its weights into a saved model's one."""

import mmap
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spark_tensor._serving import _locations
from spark_tensor._serving._manifest import DATA_FILE
from spark_tensor._tensor._errors import TensorError


def copy(graph: Path, target: Path) -> None:
    """Writes the graph as `target`, and any external data beside it."""
    if not (locations := sorted(_locations.of(graph))):
        shutil.copyfile(graph, target)
        return
    import onnx

    files = {location: _file(graph, location) for location in locations}
    places: dict[str, range] = {}
    with target.with_name(DATA_FILE).open("wb") as joined:
        for location, file in files.items():
            # The runtime maps the file, so each tensor keeps its alignment.
            joined.write(bytes(-joined.tell() % mmap.PAGESIZE))
            start = joined.tell()
            with file.open("rb") as source:
                shutil.copyfileobj(source, joined, 1 << 20)
            places[location] = range(start, joined.tell())
    model = onnx.load(graph, "protobuf", load_external_data=False)
    for tensor in _external_tensors(model):
        _move(tensor, places, graph)
    target.write_bytes(model.SerializeToString())


def _file(graph: Path, location: str) -> Path:
    """In Hugging Face's cache, the graph and its weights are links into one other folder."""
    file, homes = (
        (graph.parent / location).resolve(),
        (graph.parent.resolve(), graph.resolve().parent),
    )
    if not any(map(file.is_relative_to, homes)):
        raise TensorError(
            f'{graph} has weights in "{location}", which is outside its folder. Save it with its '
            "weights beside it."
        )
    if not file.is_file():
        raise TensorError(
            f'{graph} has weights in "{location}", which is missing. Put that file beside it.'
        )
    return file


def _external_tensors(message: Any) -> Iterator[Any]:
    """Yields those of subgraphs, functions and attributes too."""
    if message.DESCRIPTOR.name == "TensorProto":
        if message.external_data:
            yield message
        return
    for field, value in message.ListFields():
        if field.message_type is not None:
            for each in [value] if hasattr(value, "ListFields") else value:
                yield from _external_tensors(each)


def _move(tensor: Any, places: dict[str, range], graph: Path) -> None:
    """Points a tensor at its bytes in the joined file, where it must not reach those of another."""
    entries = {each.key: each.value for each in tensor.external_data}
    place = places.get(entries.get("location", ""), range(0))
    try:
        offset = int(entries.get("offset", 0))
        length = int(entries.get("length", len(place) - offset))
    except ValueError as failure:
        raise TensorError(
            f'{graph} has "{tensor.name}" at {entries}. Export it again.'
        ) from failure
    if not 0 <= offset <= offset + length <= len(place):
        raise TensorError(
            f'{graph} has "{tensor.name}" at the bytes {offset:,} to {offset + length:,} of '
            f'"{entries.get("location")}", which has {len(place):,}. Copy or export that file again.'
        )
    del tensor.external_data[:]
    for key, value in {
        "location": DATA_FILE,
        "offset": place.start + offset,
        "length": length,
    }.items():
        tensor.external_data.add(key=key, value=str(value))
