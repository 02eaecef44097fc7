"""The files in a snapshot's folder, as one write sees them: Java's SnapshotFolder.

Each write puts its blocks into a folder of its own, and nothing refers to them until the manifest
is replaced. That folder has a marker while the write runs. A task that does not see the marker is
on other storage than the client, or has outlived its job.
"""

import contextlib
import logging
import posixpath
import re
import time
import uuid
from collections.abc import Collection, Iterable, Iterator, Sequence

from spark_tensor._storage._files._folders import File, FileChanged
from spark_tensor._storage._files._writing import FAILURES, FolderWriter
from spark_tensor._storage._snapshot import MANIFEST
from spark_tensor._storage._snapshot_writing._committer import STAGED
from spark_tensor._storage._snapshot_writing._manifest import BlockEntry, Manifest
from spark_tensor._tensor._errors import TensorError

MARKER = "_started"
_BLOCKS = "_blocks"
# The names of a write's folder and files. Nothing with another name is ever deleted.
_WRITE = re.compile(rf"{_BLOCKS}/[0-9a-f]{{8}}(-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}")
_WRITTEN = re.compile(rf"\d{{5,}}-\d+-\d{{5,}}\.arrow|snapshot\.json|{MARKER}")
_KNOWN = re.compile(rf"|\..*|_SUCCESS|{_BLOCKS}|snapshot\.json|{STAGED}", re.DOTALL)
_DAY = 24 * 3600
# A write that has made no file for seven days is taken for dead, and must not commit after six.
_ABANDONED_DAYS, _EXPIRED_DAYS = 7, 6
_MOST_SWEEPS = 3


@contextlib.contextmanager
def write_errors(where: str) -> Iterator[None]:
    try:
        yield
    except FileChanged:
        raise TensorError(
            f"Another job has committed to {where} while this one held the lock for over a minute. "
            "See whether the snapshot has these rows, and if not, run it again."
        ) from None
    except FAILURES as failure:
        problem = str(failure).rstrip(".")
        remedy = "" if ". " in problem else " Check the path, its permissions and the free space."
        raise TensorError(f"Cannot write the snapshot {where}: {problem}.{remedy}") from failure


class SnapshotFolder:
    def __init__(self, files: FolderWriter) -> None:
        self._files, self._folder = files, files.folder
        self.write_folder = f"{_BLOCKS}/{uuid.uuid4()}"
        """Where this write's blocks go, from the root."""
        self._new_folders: list[str] = []

    def foreign_file(self) -> str | None:
        """Returns the name of anything in it that is no part of a snapshot."""
        return min((n for n in self._folder.entries() if not _KNOWN.fullmatch(n)), default=None)

    def uncommitted_manifest(self) -> str | None:
        """Returns a whole manifest that an earlier release has staged among its blocks."""
        for write in self._writes():
            with contextlib.suppress(FileNotFoundError, TensorError):
                Manifest.parse(self._folder, bytes(self._folder.read(f"{write}/{MANIFEST}")))
                return f"{self._folder.where}/{write}/{MANIFEST}"
        return None

    def start(self) -> None:
        self._new_folders = self._files.make_folder(self.write_folder)
        self._files.write(f"{self.write_folder}/{MARKER}", [self.write_folder.encode()])

    def check_written(self, blocks: Iterable[BlockEntry]) -> None:
        """Refuses blocks that the client cannot see whole, or that another write may be deleting."""
        found = self._list(self.write_folder)
        for block in blocks:
            file = found.get(block.file)
            if file is None or file.size != block.bytes:
                # A mount may keep a listing for a while, and still find a file by its name.
                with contextlib.suppress(FileNotFoundError):
                    file = self._folder.file(block.file)
            if file is None or file.size != block.bytes:
                raise TensorError(
                    f"{self._folder.where} lacks blocks that this job wrote. Use storage that this "
                    "machine and all executors share."
                )
        if _is_idle(found.values(), _EXPIRED_DAYS):
            raise TensorError(
                f"This job wrote its last block to {self._folder.where} over {_EXPIRED_DAYS} days "
                "ago, so other writes may be deleting its blocks. Run it again."
            )

    def sync_block_names(self) -> None:
        """Makes the names of this write's blocks durable. Each task has done so for their contents."""
        for folder in (self.write_folder, _BLOCKS, ""):
            self._files.sync_folder(folder)

    def sync_manifest_name(self) -> None:
        """Makes a commit durable, which it must be before the blocks that it replaced are deleted."""
        self._files.sync_folder()

    def clean_up(self, replaced: Sequence[BlockEntry], committed: Sequence[BlockEntry]) -> None:
        """Deletes the replaced blocks, and those of this write's failed attempts and dead writes."""
        kept = {block.file for block in committed}
        used = set(map(posixpath.dirname, kept)) | {self.write_folder}
        ended = {posixpath.dirname(block.file) for block in replaced}
        with self._warning():
            self._end(kept)
            for write in (each for each in self._writes() if each not in used):
                found = self._list(write)
                if write in ended or _is_idle(found.values(), _ABANDONED_DAYS):
                    self._delete(found, ())
                    self._files.remove_folder(write)

    def abort(self) -> None:
        """Deletes this write's blocks, and the folders that it has made if they are empty."""
        with self._warning():
            self._end(())
            for folder in self._new_folders:
                self._files.remove_folder(folder)

    def end(self) -> None:
        """Stops this write's tasks, and keeps its blocks."""
        with self._warning():
            self._files.delete(f"{self.write_folder}/{MARKER}")

    def _end(self, kept: Collection[str]) -> None:
        # The marker goes first, so that a block is either listed here or deleted by its own task.
        self._files.delete(f"{self.write_folder}/{MARKER}")
        for _ in range(_MOST_SWEEPS):
            found = self._list(self.write_folder)
            self._delete(found, kept)
            if any(name in kept for name in found) or self._files.remove_folder(self.write_folder):
                return

    def _delete(self, found: Iterable[str], kept: Collection[str]) -> None:
        ours = (name for name in found if _WRITTEN.fullmatch(posixpath.basename(name)))
        self._folder.map(self._files.delete, [name for name in ours if name not in kept])

    def _writes(self) -> list[str]:
        listed = self._folder.entries(_BLOCKS).items()
        return [name for name, file in listed if file is None and _WRITE.fullmatch(name)]

    def _list(self, write: str) -> dict[str, File]:
        return {name: file for name, file in self._folder.entries(write).items() if file}

    @contextlib.contextmanager
    def _warning(self) -> Iterator[None]:
        try:
            yield
        except (*FAILURES, TensorError) as failure:
            logging.getLogger("spark_tensor").warning(
                "Cannot delete the files in %s that the snapshot does not need: %s",
                *(self._folder.where, failure),
            )


def _is_idle(files: Iterable[File], days: int) -> bool:
    # Some stores give no times.
    return 0 < max((file.modified for file in files), default=0) < time.time() - days * _DAY
