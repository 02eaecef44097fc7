"""Turns a model's address into a folder on this machine."""

import contextlib
import os
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from spark_tensor._serving import _manifest
from spark_tensor._serving._manifest import Manifest

_PIECE_BYTES = 32 << 20


@contextlib.contextmanager
def local_folder(
    address: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
) -> Iterator[tuple[Path, str]]:
    """Gives the folder of a model's files, and its name for errors, which has no secret in it.

    A remote model is downloaded, and that copy lasts until the block ends.
    """
    if (path := local_path(address)) is not None:
        yield path, str(path)
        return
    # A local model loads without the libraries for stores.
    from spark_tensor._storage._files import _remote

    store = _remote.folder_at(os.fspath(address), storage_options)
    if not store.is_remote:
        yield Path(store.where), store.where
        return
    if (text := store.text(_manifest.FILE)) is None:
        raise _manifest.missing(store.where, _manifest.FILE)
    name = Manifest.parse(text, store.where).weights_file
    with tempfile.TemporaryDirectory(prefix="spark-tensor-") as folder:
        Path(folder, _manifest.FILE).write_bytes(text)
        with store.naming(name), Path(folder, name).open("wb") as copy:
            shutil.copyfileobj(store.open(store.file(name)), copy, _PIECE_BYTES)
        yield Path(folder), store.where


def local_path(address: str | os.PathLike[str]) -> Path | None:
    """Takes a path literally, with or without "file:". Returns None for any other scheme."""
    text = re.sub(r"^file:(//[^/]*)?(?=/)", "", os.fspath(address))
    if re.match(r"[A-Za-z][\w+.-]*:/", text):
        return None
    return Path(os.path.abspath(os.path.expanduser(text)))
