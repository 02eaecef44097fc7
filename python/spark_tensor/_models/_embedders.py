"""Finds or makes the saved model that embeds text, and gives it a prompt and a length limit."""

import contextlib
import os
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from spark_tensor._models import _addresses, _embedder_cache
from spark_tensor._preprocess import _tokenize
from spark_tensor._preprocess._prefix import Prefix
from spark_tensor._preprocess._tokenize import Tokenize
from spark_tensor._serving import _address, _manifest, _registry, _weights
from spark_tensor._serving._manifest import Manifest
from spark_tensor._stages import _pretrained
from spark_tensor._tensor import _numbers
from spark_tensor._tensor._errors import TensorError

if TYPE_CHECKING:
    from pyspark.sql import SparkSession


def save_embedder(
    path: str | os.PathLike[str],
    model: Any,
    *,
    prompt_name: str | None = None,
    prompt: str | None = None,
    max_length: int | None = None,
    storage_options: Mapping[str, Any] | None = None,
) -> None:
    """Saves a model of sentence-transformers, for `embed`, `predict`, `load_model` and the server.

    The saved model takes the strings `text`, and gives `embedding`. It runs with no torch and no
    network.

    Args:
        path: A folder that does not exist yet, anywhere that `save_model` writes.
        model: A name on the Hugging Face Hub, a local folder, or a `SentenceTransformer`.
        prompt_name: Which of the model's prompts is the saved model's default.
        prompt: A text to put before every other, in place of a named one.
        max_length: Truncates a text to this many tokens, in place of the model's own higher limit.
        storage_options: For an object store, as in `save_model`.
    """
    options, target = Options.of(prompt_name, prompt, max_length), _addresses.resolved(None, path)
    with (
        local_folder(None, model, None) as (folder, where),
        tempfile.TemporaryDirectory(prefix="spark-tensor-") as scratch,
    ):
        manifest = options.applied(Manifest.read(folder, where), where)
        files = {name: Path(scratch, name) for name in (*manifest.checksums, _manifest.FILE)}
        for name, sha256 in manifest.checksums.items():
            _weights.copy(folder / name, files[name], sha256, where)
        files[_manifest.FILE].write_text(manifest.to_json(), "utf-8")
        _addresses.write(None, files, target, storage_options)


@dataclass(frozen=True)
class Options:
    """What a call may change in an embedding model, with no new export."""

    prompt_name: str | None
    prompt: str | None
    max_length: int | None

    @staticmethod
    def of(prompt_name: Any, prompt: Any, max_length: Any) -> "Options":
        given = [each for each in (prompt_name, prompt) if each is not None]
        if len(given) > 1 or not all(isinstance(each, str) for each in given):
            raise TensorError(
                f"prompt_name is {prompt_name!r}, and prompt {prompt!r}. Give at most one, as a string."
            )
        limit = None if max_length is None else _numbers.length("max_length", max_length, 1)
        return Options(prompt_name, prompt, limit)

    def applied(self, manifest: Manifest, where: str) -> Manifest:
        if manifest.embedding is None:
            raise TensorError(
                f"{where} is a saved model, but save_embedder did not make it. Give it to predict."
            )
        prefix, tokenize, *rest = manifest.steps
        assert isinstance(prefix, Prefix)
        assert isinstance(tokenize, Tokenize)
        prompts = manifest.embedding.prompts
        if self.prompt_name is not None and self.prompt_name not in prompts:
            raise TensorError(
                f'{where} has no prompt named "{self.prompt_name}". Use one of {list(prompts)}, or '
                "give its text as prompt."
            )
        text = self.prompt if self.prompt_name is None else prompts[self.prompt_name]
        if self.prompt_name is not None and not any(prompts.values()):
            # The library lists "query" and "document" for every model, also one such as E5 that
            # needs prompts and has them only in its description.
            raise TensorError(
                f"The prompts of {where} are all empty. Leave prompt_name out, or if the model "
                "needs one, give its text as prompt."
            )
        if self.max_length is not None:
            if 0 < tokenize.max_length < self.max_length:
                raise TensorError(
                    f"max_length is {self.max_length}, and the limit of {where} is "
                    f"{tokenize.max_length}. To raise it, give a SentenceTransformer with a higher "
                    "max_seq_length."
                )
            tokenize = replace(tokenize, max_length=self.max_length)
            tokenize.room(_tokenize.loaded(tokenize.tokenizer).num_special_tokens_to_add(False))
        prefix = prefix if text is None else replace(prefix, text=text)
        return replace(manifest, steps=(prefix, tokenize, *rest))


@contextlib.contextmanager
def local_folder(
    spark: "SparkSession | None", model: Any, storage_options: Mapping[str, Any] | None
) -> Iterator[tuple[Path, str]]:
    """Gives a saved model's files on this machine, and its name for errors."""
    if not isinstance(model, str | os.PathLike):
        with _embedder_cache.exported(model) as folder:
            yield folder, "this model"
        return
    text = _addresses.resolved(None, model)
    path = _address.local_path(text)
    if path is not None and os.path.isdir(path):
        is_saved = any(os.path.isfile(path / name) for name in (_manifest.FILE, _registry.MLMODEL))
        source, text = (None, f"file:{path}") if is_saved else (str(path), text)
    else:
        source = text if _pretrained.is_hub_name(model) else None
    if source is not None:
        with _embedder_cache.exported(source) as folder:
            yield folder, f'"{text}"'
        return
    # In a session, a path with no scheme may be on Spark's default file system.
    address = _addresses.resolved(spark, text)
    if (path := _address.local_path(address)) is not None and not os.path.isdir(path):
        raise _pretrained.not_found("model", str(path) if text.startswith("file:") else text)
    with (
        _address.local_folder(address, storage_options)
        if spark is None
        else _addresses.local_folder(spark, address, storage_options)
    ) as found:
        yield found
