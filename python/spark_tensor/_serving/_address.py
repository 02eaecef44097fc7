"""Turns a model's address into a folder on this machine."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from spark_tensor._serving import _manifest, _registry
from spark_tensor._serving._manifest import Manifest

_PIECE_BYTES = 32 << 20


@contextlib.contextmanager
def local_folder(
    address: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> Iterator[tuple[Path, str]]:
    """Gives the folder of a model's files, and its name for errors, which has no secret in it.

    A remote model is downloaded, and that copy lasts until the block ends. An MLflow model gives the
    saved model inside it.
    """
    if (path := local_path(address)) is not None:
        yield _registry.saved_model_in(path, str(path)), str(path)
        return
    if _registry.is_uri(uri := os.fspath(address)):
        with _registry.downloaded(uri) as path:
            yield path, uri
        return
    # A local model loads without the libraries for stores.
    from spark_tensor._storage._files import _remote

    store = _remote.folder_at(uri, storage_options)
    if not store.is_remote:
        yield _registry.saved_model_in(Path(store.where), store.where), store.where
        return
    inside = ""
    if (text := store.text(_manifest.FILE)) is None:
        if store.text(_registry.MLMODEL) is None:
            raise _manifest.missing(store.where, _manifest.FILE)
        inside = f"{_registry.DATA}/"
        if (text := store.text(inside + _manifest.FILE)) is None:
            raise _registry.other_flavour(store.where)
    names = Manifest.parse(text, store.where).checksums
    with tempfile.TemporaryDirectory(prefix="spark-tensor-") as folder:
        Path(folder, _manifest.FILE).write_bytes(text)
        for name in names:
            with store.naming(inside + name), Path(folder, name).open("wb") as copy:
                shutil.copyfileobj(store.open(store.file(inside + name)), copy, _PIECE_BYTES)
        yield Path(folder), store.where


def local_path(address: str | os.PathLike[str]) -> Path | None:
    """Takes a path literally, with or without "file:". Returns None for any other scheme."""
    text = re.sub(r"^file:(//[^/]*)?(?=/)", "", os.fspath(address))
    if re.match(r"[A-Za-z][\w+.-]*:/", text):
        return None
    return Path(os.path.abspath(os.path.expanduser(text)))
