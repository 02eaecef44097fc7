"""Exports a model of sentence-transformers as a saved model, and checks it against that library."""

import copy
import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from spark_tensor._models import _fusable, _save
from spark_tensor._preprocess._prefix import Prefix
from spark_tensor._preprocess._tokenize import Tokenize
from spark_tensor._serving import _manifest
from spark_tensor._serving._manifest import Embedding, Manifest, Port
from spark_tensor._serving._scorer import Scorer
from spark_tensor._stages import _pretrained
from spark_tensor._tensor import _extras
from spark_tensor._tensor._columns import Plain, Stacked, Tensors
from spark_tensor._tensor._errors import TensorError

TEXT, OUTPUT = "text", "embedding"
_IDS = "input_ids"
_VERSION = 3
_AFTER_TRANSFORMER = ("Pooling", "Dense", "Normalize", "LayerNorm", "Dropout")
# The limit of a tokenizer that has none is about 1e30.
_LONGEST = 1 << 30
_LONGEST_PROBE = 1024
_TOLERANCE = 1e-4
_EXAMPLES = (
    "A short text.",
    "A longer text, so that the others are padded.",
    "One of another length.",
)
_PROBES = (*_EXAMPLES, "", " Héllo,  WORLD 123!\n你好 🙂 ")
_REMEDY = "Call the model in map_batches."


def library(name: str) -> Any:
    remedy = "Install spark-tensor[embed], or give a folder that save_embedder made."
    return _extras.imported(name, "Exporting an embedding model", remedy)


def opened(source: str, revision: str | None) -> Any:
    """Loads a name on the Hub or a local folder, and runs none of its code."""
    kind = library("sentence_transformers").SentenceTransformer
    try:
        return kind(source, device="cpu", revision=revision, trust_remote_code=False)
    except (OSError, ValueError, ImportError) as failure:
        raise TensorError(
            f'sentence-transformers cannot load "{source}". If it has code that you trust, load it '
            f"yourself and give that object. {' '.join(str(failure).split())}"
        ) from failure


def copied(model: Any) -> Any:
    """Returns a copy of the user's own object, which `export` may change."""
    if not hasattr(model, "default_prompt_name") or not hasattr(model, "encode"):
        raise TensorError(
            f"The model is a {type(model).__name__}. Give a name, a folder or a SentenceTransformer."
        )
    return copy.deepcopy(model)


def export(model: Any, name: str, folder: Path) -> None:
    """Writes the saved model into an empty folder. `name` is for errors."""
    _require_supported(model, name)
    for package in ("onnxscript", "onnxruntime"):
        library(package)
    model.cpu().float().eval()
    # Padding at the end leaves each token the position that it has in a text alone.
    model.tokenizer.padding_side = "right"
    found, limit = _pretrained.fetch(model.tokenizer), model.max_seq_length or 0
    limit = limit if limit < _LONGEST else 0
    tokenize = Tokenize(TEXT, _IDS, found.definition, True, limit, found.truncate_left)
    ids, fill = tokenize.compute(_column(_EXAMPLES)), model.tokenizer.pad_token_id
    assert isinstance(ids, Tensors)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        saved = Path(scratch, "network")
        try:
            _save.save_model(
                saved,
                _network(model, fill, may_be_empty=not found.added),
                {_IDS: ids.rows.astype(np.dtype(np.int64))},
                features=[_IDS],
                outputs=[OUTPUT],
                pad={_IDS: fill},
            )
        except RuntimeError as failure:
            reason = str(failure.__cause__ or failure).strip().partition("\n")[0]
            raise TensorError(
                f"torch cannot export {name} to ONNX. {_REMEDY} {reason}"
            ) from failure
        manifest = Manifest.read(saved, name)
        for file in manifest.checksums:
            (saved / file).rename(folder / file)
    prompts = {key: text or "" for key, text in model.prompts.items()}
    is_cut = manifest.outputs[0].shape[0] < _full_width(model)
    manifest = replace(
        manifest,
        version=_VERSION,
        inputs=(Port(TEXT, "string", ()),),
        steps=(
            Prefix(TEXT, TEXT, prompts.get(model.default_prompt_name, "")),
            tokenize,
            *manifest.steps,
        ),
        embedding=Embedding(prompts, type(model[-1]).__name__ == "Normalize" and not is_cut),
    )
    _require_equal(model, name, Scorer(manifest, manifest.files_in(folder), in_place=True), limit)
    (folder / _manifest.FILE).write_text(manifest.to_json(), "utf-8")


def _require_supported(model: Any, name: str) -> None:
    def refuse(what: str) -> TensorError:
        return TensorError(f"{name} has {what}, which a saved model cannot hold. {_REMEDY}")

    for at, module in enumerate(model):
        kind = type(module)
        is_known = kind.__name__ in (_AFTER_TRANSFORMER if at else ("Transformer",))
        if not is_known or not kind.__module__.startswith("sentence_transformers."):
            raise refuse(f"the module {kind.__name__}")
        if not getattr(module, "include_prompt", True):
            raise refuse("a pooling with include_prompt=False")
    if not any(type(each).__name__ == "Pooling" for each in model):
        raise TensorError(
            f"{name} has no Pooling module, so it gives no vector for a text. Add one."
        )
    first = model[0]
    for setting in ("query_length", "document_length", "query_expansion", "processing_kwargs"):
        if getattr(first, setting, None):
            raise refuse(f"the setting {setting}")
    if others := set(getattr(first, "modality_config", ())) - {"text"}:
        raise refuse(f"inputs of the kind {min(map(str, others))}")
    if getattr(first, "backend", "torch") != "torch":
        raise TensorError(f"{name} has the backend {first.backend}. Load it with that of torch.")
    if model.tokenizer.pad_token_id is None:
        raise TensorError(
            f"The tokenizer of {name} has no pad_token. Set one, and give the object."
        )


def _network(model: Any, fill: int, may_be_empty: bool) -> Any:
    import torch

    class Embedder(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = model

        def __deepcopy__(self, memo: Any) -> "Embedder":
            """`save_model` copies a module to leave it as it was, and this one is ours to change."""
            return self

        def forward(self, input_ids: torch.Tensor, attention_mask: torch.Tensor) -> Any:
            if may_be_empty:  # No network runs on a length of 0.
                input_ids = torch.nn.functional.pad(input_ids, (0, 1), value=fill)
                attention_mask = torch.nn.functional.pad(attention_mask, (0, 1))
            with _fusable.spelled():
                features = self.model({_IDS: input_ids, "attention_mask": attention_mask})
            return features["sentence_embedding"][:, : model.truncate_dim]

    return Embedder()


def _full_width(model: Any) -> int:
    kept, model.truncate_dim = model.truncate_dim, None
    width = len(model.encode(_EXAMPLES[0], show_progress_bar=False))
    model.truncate_dim = kept
    return width


def _require_equal(model: Any, name: str, scorer: Scorer, limit: int) -> None:
    """Catches whatever the library does around the network that no stored step does."""
    # Common words are about one token each, and so just pass a limit of up to `_LONGEST_PROBE`.
    count = (min(limit, _LONGEST_PROBE) or _LONGEST_PROBE) + 8
    long = " ".join(np.random.default_rng(0).choice(" ".join(_EXAMPLES).split(), count))
    for texts in (_PROBES, [long]):
        expected = model.encode(list(texts), show_progress_bar=False)
        found = scorer({TEXT: _column(texts)})[OUTPUT]
        assert isinstance(found, Stacked)
        errors = np.abs(found.dense - expected).max(1)
        if not errors.max() <= _TOLERANCE:
            raise TensorError(
                f"For the text {texts[errors.argmax()]!r:.40}, the export of {name} differs from "
                f"sentence-transformers by {errors.max():.2g}. Upgrade that library, or call the "
                "model in map_batches."
            )


def _column(texts: Any) -> Plain:
    return Plain(pa.array(texts, pa.string()))
