"""The write of a snapshot with no jar, with its tasks run here and no Spark."""

import contextlib
import errno
import itertools
import json
import os
import pickle
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pyarrow as pa
import pytest
import spark_tensor as st
from helpers import refused
from s3_server import GuardedS3, S3Server
from spark_tensor._storage._files import _writing
from spark_tensor._storage._snapshot_writing import _columns
from spark_tensor._storage._snapshot_writing._job import SnapshotJob
from spark_tensor._storage._snapshot_writing._task import PartWriter
from werkzeug.wrappers import Response

IDS = _columns.describe([{"name": "id", "type": "long", "nullable": False, "metadata": {}}], [None])


def attempt(task, ids):
    with PartWriter(pickle.loads(pickle.dumps(task)), 0) as writer:
        writer.add(pa.record_batch([pa.array(ids, pa.int64())], ["c0"]))
        return writer.end_part()


class Place:
    """A snapshot's folder, which a test writes in blocks of five rows."""

    def __init__(self, path, options=None, cache=None):
        self.path, self.options, self.cache = str(path), options, cache
        self.writer = _writing.writer_at(self.path, options)

    def write(self, ids, mode="error", meanwhile=lambda task: None):
        def run_tasks(task):
            part = attempt(task, ids)
            meanwhile(task)
            return [part]

        SnapshotJob(self.path, self.options, mode).run(IDS, 40, False, run_tasks)

    def ids(self):
        data = st.open(self.path, storage_options=self.options, cache_dir=self.cache)
        return data[:]["id"].tolist()

    def files(self):
        return {file.name for file in self.writer.folder.files()}

    def strays(self):
        blocks = json.loads(self.writer.folder.text("snapshot.json"))["blocks"]
        return self.files() - {"snapshot.json", *(block["file"] for block in blocks)}


@pytest.fixture(scope="module")
def server():
    running = S3Server(lambda request: True)
    yield running
    running.http.shutdown()


@pytest.fixture
def bucket(server, tmp_path):
    server.hook = None
    return Place(f"s3a://bucket/{uuid.uuid4()}/run #1%20", server.options, tmp_path / "cache")


@pytest.fixture
def disk(tmp_path):
    return Place(tmp_path / "runs/train")


@pytest.fixture
def volume(disk, monkeypatch):
    """A mount with no rename and no fsync, which nothing but those failures gives away."""

    def unsupported(*_, **__):
        raise OSError(errno.EOPNOTSUPP, "Operation not supported")

    for name in ("replace", "rename", "link", "fsync"):
        monkeypatch.setattr(os, name, unsupported)
    monkeypatch.setattr(Path, "replace", unsupported)
    return disk


@pytest.fixture(params=["disk", "volume", "bucket"])
def place(request):
    return request.getfixturevalue(request.param)


def lock(place, age, end=".json"):
    path = Path(place.path, f"_commit-{uuid.uuid4()}{end}")
    path.write_text("{}")
    os.utime(path, (time.time() - age,) * 2)
    return path


def test_each_mode_leaves_only_what_the_manifest_lists(place):
    place.write(range(12), meanwhile=lambda task: attempt(task, range(12)))  # A speculative one.
    assert place.ids() == list(range(12)) and len(place.files()) == 4
    with refused("already"):
        place.write([1])
    place.write([1], "ignore")
    place.write([12], "append")
    assert place.ids() == list(range(13)) and not place.strays()
    place.write([7], "overwrite")
    assert place.ids() == [7] and len(place.files()) == 2


@pytest.mark.parametrize("mode", ["overwrite", "append"])
def test_a_commit_is_on_the_disk_before_it_can_cost_earlier_rows(disk, mode, monkeypatch):
    manifest, synced = Path(disk.path, "snapshot.json"), []

    def note(descriptor):
        synced.append((os.fstat(descriptor).st_ino, manifest.exists() and manifest.read_bytes()))
        assert old <= disk.files()

    def inodes(*paths):
        return {path.stat().st_ino for path in paths}

    old = set()
    monkeypatch.setattr(os, "fsync", note)
    disk.write(range(12))
    assert {inode for inode, _ in synced} == inodes(manifest)
    old, before = disk.files(), manifest.read_bytes()
    synced.clear()
    disk.write(range(12), mode)
    new = [Path(disk.path, name) for name in disk.files() - old]
    assert len(new) == 3
    early = {inode for inode, seen in synced if seen == before}
    assert early == inodes(manifest, *new, *list(new[0].parents)[:3])
    assert synced[-1] == (*inodes(manifest.parent), manifest.read_bytes())


@pytest.mark.parametrize("failure", [RuntimeError, KeyboardInterrupt])
def test_a_job_that_ends_early_leaves_nothing_even_from_a_late_task(place, failure, tmp_path):
    tasks = []

    def fail(task):
        tasks.append(task)
        raise failure

    with pytest.raises(failure):
        place.write(range(12), meanwhile=fail)
    with refused("share"):
        attempt(tasks[0], range(12))
    assert not place.files() and not (tmp_path / "runs").exists()


def test_a_block_that_ends_after_its_job_is_deleted_by_its_task(bucket):
    late = []

    def start(task):
        late.append(PartWriter(task, 1))
        late[0].add(pa.record_batch([pa.array(range(7))], ["c0"]))

    bucket.write([1], meanwhile=start)
    with refused("share"), late[0] as writer:
        writer.end_part()
    assert bucket.ids() == [1] and not bucket.strays()


def test_storage_that_is_not_shared_is_refused(disk, tmp_path):
    with refused("executor", "share"):
        disk.write([1], meanwhile=lambda task: attempt(task._replace(where=str(tmp_path)), [2]))
    with refused("lacks blocks", "share"):
        disk.write([1], meanwhile=lambda _: next(tmp_path.rglob("*.arrow")).write_text("cut"))
    assert not list(tmp_path.iterdir())


def test_appends_that_start_together_all_arrive(place):
    place.write(range(100))
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda ids: place.write(ids, "append"), [[100], range(101, 111), [111]]))
    assert sorted(place.ids()) == list(range(112)) and not place.strays()


def test_a_write_that_is_overtaken_follows_its_mode(disk):
    def other(_):
        disk.write([0], "append")

    with refused("already"):
        disk.write([1], meanwhile=other)
    with refused("since this overwrite began"):
        disk.write([2], "overwrite", other)
    disk.write([3], "append", other)
    assert disk.ids() == [0, 0, 0, 3] and not disk.strays()


def test_files_of_others_are_never_changed(place):
    place.writer.make_folder()
    for name, words in [("notes.txt", "no snapshot"), ("snapshot.json", "someone else's")]:
        place.writer.write(name, [b'{"mine": 1}'])
        for mode in ("overwrite", "append", "error"):
            with refused(name, words):
                place.write([1], mode)
        place.write([1], "ignore")
        assert place.files() == {name} and place.writer.folder.text(name) == b'{"mine": 1}'
        place.writer.delete(name)


def test_only_dead_writes_lose_their_blocks(disk):
    disk.write([1])
    files = {}
    for days, name in [(8, "00000-1-00000.arrow"), (8, "_started"), (8, "mine"), (1, "_started")]:
        files[days, name] = path = Path(disk.path, "_blocks", str(uuid.uuid4()), name)
        path.parent.mkdir()
        path.touch()
        os.utime(path, (time.time() - days * 86400,) * 2)
    disk.write([2], "overwrite")
    assert [key for key, path in files.items() if path.parent.exists()] == list(files)[2:]


def test_a_lock_is_waited_for_and_broken_only_where_that_is_safe(disk, monkeypatch):
    disk.write([0])
    held = lock(disk, 0)
    with monkeypatch.context() as patch:
        patch.setattr("spark_tensor._storage._files._retries.pause", lambda _: held.unlink())
        disk.write([1], "append")
    lock(disk, 90)
    disk.write([2], "append")
    assert not held.exists() and not disk.strays()
    held = lock(disk, 90, "-unfenced.json")
    with refused(f"delete {held}"):
        disk.write([3], "append")
    held.unlink()
    held = lock(disk, 90)
    monkeypatch.setattr(_writing, "_is_mounted_store", lambda path: True)
    with refused(f"delete {held}"):
        disk.write([3], "append")
    assert disk.ids() == [0, 1, 2] and disk.strays() == {held.name}


@pytest.mark.parametrize("where", ["disk", "bucket"])
def test_a_writer_whose_lock_was_broken_cannot_commit(where, request, monkeypatch):
    place = request.getfixturevalue(where)
    place.write([0])
    replace = type(place.writer).replace

    def overtaken(writer, name, staged, *rest):
        monkeypatch.undo()
        writer.delete(staged)
        place.write([1], "append")
        replace(writer, name, staged, *rest)

    monkeypatch.setattr(type(place.writer), "replace", overtaken)
    with refused(place.path):
        place.write([2], "append")
    assert place.ids() == [0, 1]


def test_a_mount_that_loses_the_manifest_keeps_the_staged_one(disk, monkeypatch):
    def halfway(_, target):
        target.unlink()
        raise OSError(errno.EIO, "Input/output error")

    disk.write([0])
    with monkeypatch.context() as patch:
        patch.setattr(_writing, "_is_mounted_store", lambda path: True)
        patch.setattr(Path, "replace", halfway)
        with refused("Input/output error"):
            disk.write([1], "append")
    (staged,) = Path(disk.path).glob("_commit-*-unfenced.json")
    os.utime(staged, (time.time() - 3600,) * 2)
    with refused(f"rename {staged} to snapshot.json"):
        disk.write([2], "append")
    staged.rename(staged.with_name("snapshot.json"))
    assert disk.ids() == [0, 1]


def test_a_store_may_lose_answers_mark_folders_or_lack_conditions(bucket, server):
    counts = {}

    def lose_first_answers(request, _):
        count = next(counts.setdefault((request.method, request.path), itertools.count()))
        return Response(status=503) if request.method == "PUT" and not count else None

    for folder in ("", "_blocks/"):  # As Hadoop does.
        server.call("PUT", f"/{bucket.path[6:]}/{folder}".replace("%", "%25").replace("#", "%23"))
    server.hook = lose_first_answers
    bucket.write([0])
    counts.clear()
    bucket.write([1], "append")
    app, server.hook = server.app, None

    def unconditional(environment, start):
        return (
            Response(status=501) if "HTTP_IF_MATCH" in environment and is_put(environment) else app
        )(environment, start)

    def is_put(environment):
        return environment["REQUEST_METHOD"] == "PUT"

    server.app = unconditional
    try:
        bucket.write([2], "append")
    finally:
        server.app = app
    assert bucket.ids() == [0, 1, 2] and any("-unfenced" in path for path in server.paths)


def test_credentials_reach_no_file_log_or_error(caplog, tmp_path):
    guarded = GuardedS3()
    with contextlib.ExitStack() as stack:
        stack.callback(guarded.http.shutdown)
        key, secret, token = guarded.issue("writer")
        options = {"access_key_id": key, "secret_access_key": secret, "token": token}
        place = Place("s3://bucket/keys", options | {"endpoint": guarded.endpoint}, tmp_path)
        seen = []
        place.write(range(7), meanwhile=lambda task: seen.append(repr(task)))
        seen += [str(place.writer.folder.text(name)) for name in place.files()]
        with pytest.raises(st.TensorError, match="ExpiredToken") as expired:
            place.write([7], "append", lambda _: guarded.expire_all())
        with pytest.raises(st.TensorError, match="storage_options") as inline:
            Place(f"s3a://{key}:{secret}@bucket/keys", place.options)
    for failure in (expired.value, inline.value):
        while failure is not None:
            seen.append(repr(failure))
            failure = failure.__cause__
    assert "Cannot delete" in caplog.text
    assert not [text for text in [*seen, caplog.text] if secret in text or token in text]
