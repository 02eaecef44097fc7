"""Writes a model's files to a new folder, on a disk, a mounted volume or an object store."""

import contextlib
import os
import shutil
import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from spark_tensor._storage._files import _writing
from spark_tensor._storage._files._folders import FileChanged
from spark_tensor._storage._files._obstore import Unconditional
from spark_tensor._storage._files._writing import FolderWriter
from spark_tensor._tensor._errors import TensorError

_LOCK = "_saving"


def write(files: Mapping[str, Path], path: str, storage_options: Mapping[str, Any] | None) -> None:
    """Copies local files, in order. The last is the manifest, without which a folder is no model."""
    writer = _writing.writer_at(path, storage_options)
    where = writer.folder.where
    try:
        if writer.folder.is_remote:
            _to_store(files, writer)
        elif writer.can_fence():
            _by_rename(files, Path(where))
        else:
            _to_new_folder(files, Path(where))
        writer.sync_folder("..")
    except _writing.FAILURES as failure:
        raise TensorError(
            f"Cannot write the model {where}: {failure}. Check the path, its permissions and the free space."
        ) from failure


def exists(where: object) -> TensorError:
    return TensorError(f"{where} exists. Save each version of a model to a folder of its own.")


def _by_rename(files: Mapping[str, Path], target: Path) -> None:
    temporary = target.parent / f".{uuid.uuid4()}"
    if os.path.lexists(target):
        raise exists(target)
    try:
        _to_new_folder(files, temporary)
        temporary.rename(target)
    except OSError:
        if os.path.lexists(target):
            raise exists(target) from None
        raise
    finally:
        shutil.rmtree(temporary, ignore_errors=True)


def _to_new_folder(files: Mapping[str, Path], target: Path) -> None:
    """Needs no rename, which a mounted store may lack, or may do file by file."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        target.mkdir()
    except FileExistsError:
        raise exists(target) from None
    try:
        writer = _writing.writer_at(str(target), None)
        for name, file in files.items():
            writer.write(name, [_mapped(file)], durable=True)
        writer.sync_folder()
    except BaseException:
        shutil.rmtree(target, ignore_errors=True)
        raise


def _to_store(files: Mapping[str, Path], writer: FolderWriter) -> None:
    """Holds a lock, where the store has conditional writes, so that two savers cannot mix their files."""
    folder, token = writer.folder, uuid.uuid4().hex.encode()
    if folder.entries():
        raise exists(folder.where)
    written: list[str] = []
    try:
        if writer.can_fence():
            with contextlib.suppress(Unconditional):
                writer.replace(_LOCK, "", token, {})
    except FileChanged:
        # A request that was sent again finds its own file.
        if folder.text(_LOCK) != token:
            raise exists(folder.where) from None
    try:
        if folder.entries().keys() - {_LOCK}:
            raise exists(folder.where)
        for name, file in files.items():
            written.append(name)
            writer.write(name, [_mapped(file)])
        written.clear()
    finally:
        # The manifest goes first, so that no model is left without its weights.
        with contextlib.suppress(*_writing.FAILURES):
            for name in (*reversed(written), _LOCK):
                writer.delete(name)


def _mapped(file: Path) -> pa.Buffer:
    with pa.memory_map(str(file)) as source:
        return source.read_buffer()
