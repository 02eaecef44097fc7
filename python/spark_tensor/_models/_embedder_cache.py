"""Keeps exported embedding models on this machine, each under a digest of what it was made from."""

import contextlib
import hashlib
import importlib.metadata
import os
import shutil
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from spark_tensor._models import _sentence_models
from spark_tensor._serving import _manifest
from spark_tensor._serving._manifest import Manifest
from spark_tensor._stages import _pretrained
from spark_tensor._tensor._errors import TensorError

# Raise it when an export of the same model would differ.
_FORMAT = 1
_LIBRARIES = ("sentence-transformers", "transformers")
# The second is all that a plain model of transformers has.
_HUB_FILES = ("modules.json", "config.json")


@contextlib.contextmanager
def exported(model: Any) -> Iterator[Path]:
    """Gives the saved model for a name on the Hub, a local folder or the library's object."""
    if not isinstance(model, str):
        with _scratch(None) as folder:
            _sentence_models.export(_sentence_models.copied(model), "this model", folder)
            yield folder
        return
    assets = _sentence_models.library("huggingface_hub.constants").HF_ASSETS_CACHE
    if os.path.isdir(model):
        source, revision, identity = model, None, _contents(Path(model))
    else:
        source = model if "/" in model else f"sentence-transformers/{model}"
        revision = _revision(source, model)
        identity = f"{source}@{revision}"
    key = repr((_FORMAT, identity, *map(_version, _LIBRARIES)))
    kept = Path(assets, "spark-tensor", "embedders", hashlib.sha256(key.encode()).hexdigest()[:32])
    # The folder appears whole, but a cleaner of old files may have left a part of it.
    if os.path.isdir(kept) and not _is_whole(kept):
        shutil.rmtree(kept, ignore_errors=True)
    if not os.path.isfile(kept / _manifest.FILE):
        with _scratch(kept.parent) as folder:
            loaded = _sentence_models.opened(source, revision)
            _sentence_models.export(loaded, f'"{source}"', folder)
            del loaded
            # This fails if another process came first, or if the cache cannot be written.
            with contextlib.suppress(OSError):
                folder.rename(kept)
            if folder.exists():
                yield folder
                return
    yield kept


def _is_whole(folder: Path) -> bool:
    try:
        return all(map(os.path.isfile, Manifest.read(folder, "it").files_in(folder).values()))
    except TensorError:
        return False


@contextlib.contextmanager
def _scratch(parent: Path | None) -> Iterator[Path]:
    """Gives an empty folder there, or else among the temporary files."""
    try:
        if parent is not None:
            parent.mkdir(parents=True, exist_ok=True)
        folder = tempfile.mkdtemp(prefix=".spark-tensor-", dir=parent)
    except OSError:
        folder = tempfile.mkdtemp(prefix="spark-tensor-")
    try:
        yield Path(folder)
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _revision(name: str, given: str) -> str:
    """Returns the Hub's latest commit, or with no network, the one that was downloaded."""
    hub = _sentence_models.library("huggingface_hub")
    failure: Exception | None = None
    for file in _HUB_FILES:
        try:
            return Path(hub.hf_hub_download(name, file)).parent.name
        except (OSError, ValueError) as error:
            failure = error
    raise _pretrained.not_found("model", given, failure) from failure


def _contents(folder: Path) -> str:
    """Returns a digest of a folder's files, but not of hidden ones, such as those of Git."""
    digest = hashlib.sha256()
    for parent, folders, files in os.walk(folder, followlinks=True):
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        for file in (Path(parent, name) for name in sorted(files) if not name.startswith(".")):
            try:
                digest.update(repr((str(file.relative_to(folder)), file.stat().st_size)).encode())
                with file.open("rb") as source:
                    while piece := source.read(1 << 20):
                        digest.update(piece)
            except OSError as failure:
                raise TensorError(f"{file} cannot be read: {failure.strerror}.") from failure
    return digest.hexdigest()


def _version(package: str) -> str:
    try:
        return importlib.metadata.version(package)
    except importlib.metadata.PackageNotFoundError:
        return ""
