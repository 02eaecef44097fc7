"""Holds a model's weights to the checksum in its manifest."""

import hashlib
import io
import os
from pathlib import Path

from spark_tensor._serving import _manifest
from spark_tensor._tensor._errors import TensorError


def copy(weights: Path | bytes, target: Path, sha256: str | None, where: str) -> None:
    """Checks the very bytes that it copies, since the source may change meanwhile."""
    try:
        source = weights.open("rb") if isinstance(weights, Path) else io.BytesIO(weights)
    except FileNotFoundError as failure:
        raise _manifest.missing(where, Path(failure.filename).name) from failure
    except OSError as failure:
        raise TensorError(
            f"The weights in {where} cannot be read: {failure.strerror}."
        ) from failure
    digest = hashlib.sha256()
    with source, target.open("wb") as written:
        while piece := source.read(1 << 20):
            digest.update(piece)
            written.write(piece)
    check(digest.hexdigest(), sha256, where)


def link(file: Path, target: Path, sha256: str | None, where: str) -> None:
    """Gives a file that never changes a second name, or where the disk cannot, copies it."""
    try:
        os.link(file.resolve(), target)
    except OSError:
        copy(file, target, sha256, where)
        return
    if sha256 is not None:
        check(checksum(target), sha256, where)


def checksum(file: Path) -> str:
    digest = hashlib.sha256()
    with file.open("rb") as weights:
        while piece := weights.read(1 << 20):
            digest.update(piece)
    return digest.hexdigest()


def check(found: str, sha256: str | None, where: str) -> None:
    if sha256 not in (found, None):
        raise TensorError(
            f"The weights in {where} are not those that its manifest was saved with. "
            "Copy or save the model again."
        )
