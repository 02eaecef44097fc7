"""Local copies of blocks, in a folder that all of a user's processes on a machine share.

They agree by file locks and renames alone, which the system undoes when a process is killed:

- Whoever adds, renames or deletes a file locks `usage`, which counts at least the bytes in use.
- A block is written as `.part`, locked and at its full size from the start, and renamed when whole.
- A reader's shared lock on a `.block` lasts as long as its mapping, and keeps it from eviction.
"""

import contextlib
import fcntl
import functools
import os
import shutil
import stat
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa

from spark_tensor._block import _blocks
from spark_tensor._block._checksums import crc32
from spark_tensor._storage._files import _retries
from spark_tensor._tensor._errors import TensorError

# A file is a block, and then its CRC-32.
TRAILER = 4
_COUNTER = 8
# The seconds to wait for batches under way to release their blocks.
_PATIENCE = 2.0
_POLL = 0.005

Fetched = tuple[list[pa.Buffer], int]
"""A block file, in parts that need not be copied together, and its CRC-32."""


def with_checksum(parts: list[pa.Buffer]) -> Fetched:
    return parts, functools.reduce(lambda checksum, each: crc32(each, checksum), parts, 0)


class Contents(NamedTuple):
    buffer: pa.Buffer
    is_mapped: bool


class BlockCache:
    def __init__(self, parent: str | None, limit: int | None) -> None:
        """By default it is among the temporary files, and may take half of their disk."""
        self.folder = Path(parent or tempfile.gettempdir(), f"spark-tensor-{os.getuid()}")
        self.has_overflowed = False
        self._verified: dict[str, tuple[int, int]] = {}
        with self._failures(), self._locked() as usage:
            used = 0 if limit else sum(seen.st_size for seen, _ in self._entries())
            self.limit = limit or (shutil.disk_usage(self.folder).free + used) // 2
            self._reserve(usage, 0)
            self.device = os.fstat(usage).st_dev

    def require(self, size: int, blocks: int, is_striped: bool) -> None:
        needed = size + blocks * TRAILER + _COUNTER
        if needed > self.limit:
            remedies = (
                "on a disk with that room; or make a snapshot with a shuffle_seed, which needs only "
                "two windows; or lower span_blocks, which mixes sorted rows less"
                if is_striped
                else "or lower window_bytes"
            )
            raise TensorError(
                f"The cache in {self.folder} may hold {self.limit} bytes, and this machine's "
                f"windows need {needed}. Give cache_bytes={needed} or more, {remedies}."
            )

    def get(
        self,
        key: str,
        size: int,
        fetch: Callable[[], Fetched],
        make_room: Callable[[], None] | None,
    ) -> Contents | None:
        """Maps a block of about `size` bytes, which one process fetches while the others wait.

        If the cache is full, it returns None. Given `make_room`, it calls that for a while instead,
        and then keeps the block in memory.
        """
        done, part = (self.folder / (key + suffix) for suffix in (".block", ".part"))
        deadline = time.monotonic() + _PATIENCE
        while True:
            with self._failures():
                try:
                    if (mapped := self._checked(done)) is not None:
                        return Contents(mapped, True)
                    with self._locked() as usage:
                        busy = done.exists() or not _delete_unless_locked(part)
                        room = not busy and self._reserve(usage, size + TRAILER)
                        claim = _claim(part, size + TRAILER) if room else None
                    if busy:
                        _wait_until_unlocked(part)
                        continue
                except FileNotFoundError:  # The fetch has ended, or the folder was just deleted.
                    continue
            if claim is not None:
                return self._fill(claim, part, done, fetch)
            if make_room is None:
                return None
            if time.monotonic() > deadline:
                return self._in_memory(fetch()[0])
            make_room()
            time.sleep(0.02)

    def _fill(self, claim: int, part: Path, done: Path, fetch: Callable[[], Fetched]) -> Contents:
        """Fetches a block into its `part` file. If the cache is cleared meanwhile, it stays in memory."""
        try:
            parts, checksum = fetch()
            size = sum(map(len, parts))
            with self._failures(), contextlib.suppress(FileNotFoundError):
                with self._locked() as usage:
                    more = size + TRAILER - os.fstat(claim).st_size
                    if more > 0 and not self._reserve(usage, more):
                        return self._in_memory(parts)
                    os.ftruncate(claim, size + TRAILER)
                with open(claim, "wb", closefd=False) as out:
                    out.writelines(parts)
                    out.write(checksum.to_bytes(TRAILER, "little"))
                with self._locked():
                    if _is_at(claim, part):
                        part.rename(done)
                        fcntl.flock(claim, fcntl.LOCK_SH)
                # This may wait for a lock, which nothing may do while it has that of `usage`.
                if _is_at(claim, done):
                    mapped, seen = _map(done)
                    if os.path.samestat(seen, os.fstat(claim)):
                        self._verified[done.name] = seen.st_ino, seen.st_mtime_ns
                        return Contents(mapped[:-TRAILER], True)
            return Contents(_blocks.joined(parts), False)
        finally:
            with contextlib.suppress(OSError):
                if _is_at(claim, part):
                    with self._locked():
                        part.unlink()
            _unlock(claim)

    def _checked(self, done: Path) -> pa.Buffer | None:
        """Maps a cached block, or returns None if it is absent. A damaged one is deleted."""
        _make_private(self.folder)
        try:
            mapped, seen = _map(done)
            os.utime(done, ns=(time.time_ns(), seen.st_mtime_ns))
        except FileNotFoundError:
            return None
        contents, version = mapped[:-TRAILER], (seen.st_ino, seen.st_mtime_ns)
        if self._verified.get(done.name) != version and (
            not contents.size
            or crc32(contents).to_bytes(TRAILER, "little") != bytes(mapped[-TRAILER:])
        ):
            with self._locked():
                done.unlink(missing_ok=True)
            return None
        self._verified[done.name] = version
        return contents

    def _reserve(self, usage: int, size: int) -> bool:
        counted = os.pread(usage, _COUNTER, 0)
        used, room = int.from_bytes(counted, "little"), self.limit - _COUNTER - size
        if len(counted) < _COUNTER or used > room:
            entries = self._entries()
            used = sum(seen.st_size for seen, _ in entries)
            # Some more than it must, so that not every block costs a listing.
            goal = room - self.limit // 64 if used > room else room
            for seen, path in entries:
                if (used > goal or path.suffix == ".part") and _delete_unless_locked(path):
                    used -= seen.st_size
        fits = used <= room
        os.pwrite(usage, (used + size * fits).to_bytes(_COUNTER, "little"), 0)
        return fits

    def _entries(self) -> list[tuple[os.stat_result, Path]]:
        """Lists the partial files, and then the blocks from the one that was used longest ago."""
        paths = [path for path in self.folder.iterdir() if path.suffix in (".block", ".part")]
        entries = [(path.stat(), path) for path in paths]
        return sorted(entries, key=lambda each: (each[1].suffix != ".part", each[0].st_atime_ns))

    def _in_memory(self, parts: list[pa.Buffer]) -> Contents:
        self.has_overflowed = True
        warnings.warn(
            f"The cache in {self.folder} is full of blocks that are being read, so others stay in "
            "memory. Raise cache_bytes.",
            stacklevel=1,
        )
        return Contents(_blocks.joined(parts), False)

    def _locked(self) -> contextlib.AbstractContextManager[int]:
        _make_private(self.folder)
        return _lock(self.folder / "usage", fcntl.LOCK_EX, os.O_RDWR | os.O_CREAT)

    @contextlib.contextmanager
    def _failures(self) -> Iterator[None]:
        try:
            yield
        except OSError as failure:
            raise TensorError(
                f"Cannot use the cache in {self.folder}: {failure}. Give cache_dir a local folder "
                "with room for cache_bytes."
            ) from failure


def _wait_until_unlocked(part: Path) -> None:
    """Polls, so that closing the loader ends the wait even if the other fetch is in an outage."""
    while True:
        with contextlib.suppress(BlockingIOError), _lock(part, fcntl.LOCK_SH | fcntl.LOCK_NB):
            return
        _retries.pause(_POLL)


def _make_private(folder: Path) -> None:
    """Makes the folder if it is gone. A parent that it makes is open to all users, as /tmp is."""
    if not os.path.lexists(folder):
        with contextlib.suppress(FileExistsError):
            folder.parent.mkdir(parents=True)
            folder.parent.chmod(0o1777)
        folder.mkdir(0o700, exist_ok=True)
    seen = folder.lstat()
    if seen.st_uid != os.getuid():
        raise PermissionError("it is another user's")
    if not stat.S_ISDIR(seen.st_mode):
        raise NotADirectoryError("it is a file or a link")
    if seen.st_mode & 0o077:
        folder.chmod(0o700)


def _is_at(descriptor: int, path: Path) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), path.stat())
    except FileNotFoundError:
        return False


def _map(path: Path) -> tuple[pa.Buffer, os.stat_result]:
    with pa.memory_map(str(path)) as file:
        fcntl.flock(file.fileno(), fcntl.LOCK_SH)
        seen = os.fstat(file.fileno())
        if not seen.st_nlink:
            raise FileNotFoundError(path)
        return file.read_buffer(), seen


def _claim(part: Path, size: int) -> int:
    descriptor = os.open(part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        os.ftruncate(descriptor, size)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _delete_unless_locked(path: Path) -> bool:
    try:
        with contextlib.suppress(FileNotFoundError), _lock(path, fcntl.LOCK_EX | fcntl.LOCK_NB):
            path.unlink()
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def _lock(path: Path, how: int, flags: int = os.O_RDWR) -> Iterator[int]:
    descriptor = os.open(path, flags, 0o600)
    try:
        fcntl.flock(descriptor, how)
        yield descriptor
    finally:
        _unlock(descriptor)


def _unlock(descriptor: int) -> None:
    """Unlocks before it closes, since a fork that has the descriptor would keep the lock."""
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    os.close(descriptor)
