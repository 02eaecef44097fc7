"""Replaces a snapshot's manifest, on the condition that it is still the one that was read.

It follows the protocol of Java's ManifestCommitter, so writers in the two languages exclude each
other. A writer stages its manifest beside the current one, and then lists the folder. Of two that
do so at once, at least one sees the other's file, and backs off. An old lock may belong to a dead
writer or to a slow one, so it is broken only where the store would then reject that writer.
"""

import contextlib
import logging
import random
import re
import time
import uuid
from collections.abc import Callable

from spark_tensor._storage._files import _retries
from spark_tensor._storage._files._folders import File
from spark_tensor._storage._files._obstore import Unconditional
from spark_tensor._storage._files._writing import FAILURES, FolderWriter
from spark_tensor._storage._snapshot import MANIFEST
from spark_tensor._tensor._errors import TensorError

STAGED = r"_commit-[0-9a-f-]{36}(-unfenced)?\.json"
# The end of a lock that must not be broken, as the store would not stop its writer.
_UNFENCED = "-unfenced.json"
# In seconds: by the store's clock, and by this machine's, which may differ.
_STALE, _SURELY_STALE = 60, 15 * 60
_MOST_ATTEMPTS = 300
_FIRST_PAUSE, _LONGEST_PAUSE = 0.05, 2.0


class ManifestCommitter:
    def __init__(self, files: FolderWriter) -> None:
        self._files, self._where = files, files.folder.where
        self._fences = files.can_fence()
        self.may_have_published = False
        """Whether the new manifest could be in place, even if the commit has failed."""

    def current(self) -> bytes | None:
        with contextlib.suppress(FileNotFoundError):
            return bytes(self._files.folder.read(MANIFEST))
        return None

    def refuse_dead_locks(self) -> None:
        """Fails before any rows are written if there is a lock that the commit could not break."""
        for lock in self._locks().values():
            if lock.name.endswith(_UNFENCED) and 0 < lock.modified < time.time() - _SURELY_STALE:
                raise self._held_by(lock.name)

    def commit(self, update: Callable[[bytes | None], bytes | None]) -> None:
        """Applies `update` to the latest manifest, again whenever another writer came first.

        It gets None if there is no manifest, and returns None to leave the snapshot as it is.
        """
        for attempt in range(_MOST_ATTEMPTS):
            current = self.current()
            following = update(current)
            if following is None or self._try_replace(current, following):
                return
            longest = min(_LONGEST_PAUSE, _FIRST_PAUSE * 2**attempt)
            _retries.pause(random.SystemRandom().uniform(0, longest))
        raise TensorError(
            f"Other jobs kept committing to {self._where}, so this one wrote nothing. Run it "
            "again, beside fewer writers."
        )

    def _try_replace(self, expected: bytes | None, following: bytes) -> bool:
        staged = f"_commit-{uuid.uuid4()}{'.json' if self._fences else _UNFENCED}"
        is_only_copy = False
        try:
            self._files.write(staged, [following], durable=True)
            if not self._is_alone(staged):
                return False
            # Before the contents are compared, so that a change between the two fails the condition.
            fence = self._files.version(MANIFEST) if self._fences else None
            if self.current() != expected:
                return False
            self.may_have_published = True
            # A mount that fails halfway may have lost the old manifest.
            is_only_copy = not self._fences and not self._files.folder.is_remote
            try:
                self._files.replace(MANIFEST, staged, following, fence)
            except Unconditional:
                self._fences = self.may_have_published = False
                return False
            except FAILURES:
                # The store may have done it, and only its answer be lost.
                found = self.current()
                is_only_copy &= found != expected
                if found != following:
                    raise
            is_only_copy = False
            return True
        finally:
            if not is_only_copy:
                self._unlock(staged)

    def _locks(self) -> dict[str, File]:
        listed = self._files.folder.entries().items()
        return {name: file for name, file in listed if file and re.fullmatch(STAGED, name)}

    def _is_alone(self, staged: str) -> bool:
        """Ages are measured against this writer's own lock, and so by the store's clock alone."""
        locks = self._locks()
        if staged not in locks:
            return False
        for lock in locks.values():
            # A lock that has gone while the folder was listed has no time.
            if 0 < lock.modified < locks[staged].modified - _STALE:
                if not self._fences or lock.name.endswith(_UNFENCED):
                    raise self._held_by(lock.name)
                self._files.delete(lock.name)
        return len(locks) == 1

    def _held_by(self, name: str) -> TensorError:
        lock = f"{self._where}/{name}"
        remedy = (
            f"delete {lock}"
            if self.current()
            else f"rename {lock} to {MANIFEST} if it is whole JSON, or else delete it"
        )
        return TensorError(
            f"Another job began to commit to {self._where} over a minute ago and has not ended, so "
            f"this one wrote nothing. If that job is dead, {remedy}, and write again."
        )

    def _unlock(self, staged: str) -> None:
        try:
            self._files.delete(staged)
        except (*FAILURES, TensorError) as failure:
            logging.getLogger("spark_tensor").warning(
                "Cannot delete %s in %s, which holds up other writers of the snapshot: %s",
                *(staged, self._where, failure),
            )
