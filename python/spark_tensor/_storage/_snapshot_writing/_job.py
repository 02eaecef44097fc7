"""The client's part of writing a snapshot, as Java's SnapshotJob: the mode, and then the commit."""

from collections.abc import Callable, Mapping
from typing import Any

from spark_tensor._storage._files._credentials import PortableOptions
from spark_tensor._storage._files._writing import writer_at
from spark_tensor._storage._snapshot_writing import _columns
from spark_tensor._storage._snapshot_writing._committer import ManifestCommitter
from spark_tensor._storage._snapshot_writing._folder import SnapshotFolder, write_errors
from spark_tensor._storage._snapshot_writing._manifest import Manifest, Part
from spark_tensor._storage._snapshot_writing._task import SnapshotTask
from spark_tensor._tensor._errors import TensorError


class SnapshotJob:
    """One write. Its mode is "error", "overwrite", "append" or "ignore"."""

    def __init__(self, path: str, options: Mapping[str, Any] | None, mode: str) -> None:
        files = writer_at(path, options)
        self.where = files.folder.where
        self._root, self._mode = files.folder, mode
        self._options = PortableOptions(options or {}) if files.folder.is_remote else None
        self._folder, self._committer = SnapshotFolder(files), ManifestCommitter(files)
        self._before: bytes | None = None
        # What the latest attempt to commit replaces, and with what.
        self._replaced: Manifest | None = None
        self._committed: Manifest | None = None

    def run(
        self,
        given: Manifest,
        block_bytes: int,
        shuffled: bool,
        run_tasks: Callable[[SnapshotTask], list[Part]],
    ) -> bool:
        """Writes the rows whose columns `given` describes, and tells whether a snapshot is there.

        `run_tasks` returns the rows' blocks, in order.
        """
        with write_errors(self.where):
            self._before = self._committer.current()
            if not self._may_write():
                return self._before is not None
            self._committer.refuse_dead_locks()
        start = given
        if self._mode == "append" and self._before is not None:
            start = Manifest.parse(self._root, self._before)
            _columns.check_append(given, start)
        places = [given.names.index(name) for name in start.names]
        aligned = Manifest(
            [given.columns[i] for i in places], [given.fields[i] for i in places], []
        )
        # A power cut must not cost earlier rows, which another writer may commit while an append
        # runs. A first write risks only its own, and their checksums would tell.
        durable = self._before is not None or self._mode == "append"
        task = SnapshotTask(
            self.where,
            self._options,
            self._folder.write_folder,
            start.columns,
            [field["type"] for field in aligned.fields],
            places,
            block_bytes,
            durable,
        )
        try:
            with write_errors(self.where):
                self._folder.start()
            parts = run_tasks(task)
            with write_errors(self.where):
                self._folder.check_written(block for part in parts for block in part.blocks)
                if durable:
                    self._folder.sync_block_names()
                self._committer.commit(lambda now: self._next(now, aligned, parts, shuffled))
                if durable:
                    self._folder.sync_manifest_name()
        except BaseException:
            (self._folder.end if self._committer.may_have_published else self._folder.abort)()
            raise
        if self._committed is None:
            self._folder.abort()
        else:
            replaced = self._replaced.blocks if self._replaced else []
            self._folder.clean_up(replaced, self._committed.blocks)
        return True

    def _may_write(self) -> bool:
        if self._before is not None:
            return self._may_replace(self._before)
        if self._mode != "overwrite" and (staged := self._folder.uncommitted_manifest()):
            raise TensorError(
                f"An earlier write ended just before its last step. Move {staged} into "
                f"{self.where}, which completes it, or use the mode overwrite."
            )
        foreign = self._folder.foreign_file()
        if foreign is not None and self._mode != "ignore":
            raise TensorError(
                f"{self.where} holds {foreign}, and is no snapshot, so no mode writes there. "
                "Delete it, or use another path."
            )
        return foreign is None

    def _may_replace(self, manifest: bytes) -> bool:
        if self._mode == "ignore":
            return False
        Manifest.parse(self._root, manifest)
        if self._mode == "error":
            raise TensorError(
                f"{self.where} holds a snapshot already. Use the mode overwrite, append or ignore."
            )
        return True

    def _next(
        self, current: bytes | None, empty: Manifest, parts: list[Part], shuffled: bool
    ) -> bytes | None:
        """Applies the mode to the manifest that is there now, which may be another writer's."""
        self._committed = None
        if current is not None and not self._may_replace(current):
            return None
        if self._mode == "overwrite" and current != self._before:
            raise TensorError(
                f"Another job has written to {self.where} since this overwrite began, so this one "
                "wrote nothing. Run it again to replace those rows too."
            )
        self._replaced = None if current is None else Manifest.parse(self._root, current)
        base = self._replaced if self._mode == "append" and self._replaced else empty
        _columns.check_append(empty, base)
        if base.names != empty.names:
            raise TensorError(
                f"Another job has given {self.where} another order of columns since this append "
                "began, so this one wrote nothing. Run it again."
            )
        self._committed = base.followed_by(parts, shuffled)
        return self._committed.to_bytes()
