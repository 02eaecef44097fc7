"""Writes and deletes the files of a folder, on a disk, a mounted volume or an object store."""

import contextlib
import errno
import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._storage._files._access import SCHEMES, settings_of
from spark_tensor._storage._files._folders import FileChanged, Folder
from spark_tensor._storage._files._obstore import Unconditional
from spark_tensor._storage._files._remote import RemoteFolder, folder_at, shown
from spark_tensor._storage._files._retries import RetriesExhausted
from spark_tensor._tensor._errors import TensorError

FAILURES = (OSError, RetriesExhausted, FileChanged)
"""What reading or writing a file raises. Their messages hold no credentials."""

_STORES = [scheme for scheme, store in SCHEMES.items() if store]
_UNSUPPORTED = {errno.ENOSYS, errno.EOPNOTSUPP, errno.EINVAL}
# What mounts answer if they have no rename, or none onto an existing file.
_NO_RENAME = _UNSUPPORTED | {errno.EEXIST, errno.EXDEV, errno.EPERM}


class FolderWriter:
    """Writes a folder on this machine, and is the base of `StoreWriter`.

    A file is written once, from its start to its end, which is all that a mounted volume allows.
    """

    def __init__(self, folder: Folder) -> None:
        self.folder = folder

    def make_folder(self, name: str = "") -> list[str]:
        """Makes a folder and those above it. Returns those that are new, from the innermost."""
        path = Path(self.folder.where, name)
        new = [str(each) for each in (path, *path.parents) if not each.exists()]
        path.mkdir(parents=True, exist_ok=True)
        return new

    def remove_folder(self, name: str) -> bool:
        """Removes a folder if it is empty, and tells whether it is gone."""
        path = Path(self.folder.where, name)
        with contextlib.suppress(OSError):
            path.rmdir()
        return not path.exists()

    def write(self, name: str, parts: Iterable[Any], durable: bool = False) -> None:
        """Writes buffers as a file, in a folder that exists. A `durable` one outlasts a power cut."""
        with Path(self.folder.where, name).open("wb") as file:
            file.writelines(parts)
            if durable:
                file.flush()
                _sync(file.fileno())

    def sync_folder(self, name: str = "") -> None:
        """Makes the names in a folder outlast a power cut, which a durable file's own does not."""
        try:
            descriptor = os.open(Path(self.folder.where, name), os.O_RDONLY)
        except PermissionError:  # A folder may be writable and not readable.
            return
        try:
            _sync(descriptor)
        finally:
            os.close(descriptor)

    def delete(self, name: str) -> None:
        Path(self.folder.where, name).unlink(missing_ok=True)

    def can_fence(self) -> bool:
        """Tells whether `replace` can be made to fail for a writer that has been overtaken."""
        return not _is_mounted_store(os.path.realpath(self.folder.where))

    def version(self, name: str) -> dict[str, str]:
        """Returns what a fenced `replace` needs to know of the file that it replaces."""
        return {}

    def replace(
        self, name: str, staged: str, contents: bytes, fence: Mapping[str, str] | None
    ) -> None:
        """Gives a file the `contents`, which the file `staged` has too and may lose.

        With a `fence` from `version`, it fails if another writer has deleted `staged` and then
        replaced the file. It raises `Unconditional`, and changes nothing, if it cannot do so.
        """
        try:
            Path(self.folder.where, staged).replace(Path(self.folder.where, name))
        except OSError as failure:
            if failure.errno not in _NO_RENAME:
                raise
            if fence is not None:
                raise Unconditional from failure
            self.write(name, [contents], durable=True)


class StoreWriter(FolderWriter):
    """Writes a folder in an object store, where a file appears whole or not at all."""

    folder: RemoteFolder

    def make_folder(self, name: str = "") -> list[str]:
        return []

    def remove_folder(self, name: str) -> bool:
        if any(inner != name for inner in self.folder.entries(name)):
            return False
        # Azure's hierarchical accounts have real folders.
        with contextlib.suppress(*FAILURES):
            self.delete(name)
        return True

    def write(self, name: str, parts: Iterable[Any], durable: bool = False) -> None:
        self._put(name, _blocks.joined([pa.py_buffer(each) for each in parts]), None)

    def sync_folder(self, name: str = "") -> None:
        pass

    def delete(self, name: str) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.folder.request("delete", name)

    def can_fence(self) -> bool:
        setting = settings_of(self.folder.access.options).get("conditional_put")
        return (setting or os.getenv("AWS_CONDITIONAL_PUT")) != "disabled"

    def version(self, name: str) -> dict[str, str]:
        try:
            return dict(self.folder.request("version", name))
        except FileNotFoundError:
            return {}

    def replace(
        self, name: str, staged: str, contents: bytes, fence: Mapping[str, str] | None
    ) -> None:
        self._put(name, contents, None if fence is None else fence or "create")

    def _put(self, name: str, contents: Any, mode: object) -> None:
        self.folder.request("write", name, contents, mode)


def writer_at(path: str, options: Mapping[str, Any] | None) -> FolderWriter:
    """Takes a path as `folder_at` does, and refuses what cannot be written."""
    if re.match(r"\w+://[^/@]*:[^@]*@", path):
        raise TensorError("The path has a key or a password in it. Give those in storage_options.")
    scheme = re.match(r"(\w+):/", path)
    if scheme and scheme[1].lower() not in ("file", "dbfs", *_STORES):
        raise TensorError(
            f'Cannot write {shown(path)}: nothing here writes "{scheme[1]}". Use a mounted folder, '
            f"or one of {', '.join(_STORES)}."
        )
    folder = folder_at(path, options)
    return StoreWriter(folder) if folder.is_remote else FolderWriter(folder)


def _sync(descriptor: int) -> None:
    try:
        os.fsync(descriptor)
    except OSError as failure:
        if failure.errno not in _UNSUPPORTED:
            raise


def _is_mounted_store(path: str) -> bool:
    """A mount through FUSE may rename by copying, and a copy goes on when its source is deleted."""
    if f"{path}/".startswith(("/Volumes/", "/dbfs/", "/Workspace/")):
        return True
    try:
        mounts = [line.split()[1:3] for line in Path("/proc/mounts").read_bytes().splitlines()]
    except OSError:
        return False
    kind, longest = b"", -1
    for escaped, each in mounts:
        point = re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), escaped).rstrip(
            b"/"
        )
        if len(point) >= longest and os.fsencode(f"{path}/").startswith(point + b"/"):
            kind, longest = each, len(point)
    return kind.startswith(b"fuse")
