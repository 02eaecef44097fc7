"""Turns packed rows into the arguments with which a language model keeps their documents apart.

Which arguments do that depends on the model, on its attention and on the release of transformers,
and the wrong ones raise no error. So each model is tried on a few tokens first.
"""

import importlib
import inspect
import warnings
import weakref
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

from spark_tensor._tensor import _columns, _torch_interop
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._packing import IGNORED, LABELS, POSITIONS, SEGMENTS

_IDS, _MASK = "input_ids", "attention_mask"
_Inputs: TypeAlias = dict[str, Any]
# Takes a model and tensors of [rows, length], and returns the model's arguments.
_Form: TypeAlias = Callable[[Any, _Inputs], _Inputs]
_CHOSEN: "weakref.WeakKeyDictionary[Any, dict[str, _Form]]" = weakref.WeakKeyDictionary()


def packed_inputs(batch: Mapping[str, Any], model: Any) -> dict[str, Any]:
    """Returns the arguments for `model(**arguments)`, with which no token sees another document.

    They include `labels`, which are -100 at each document's first token and in the padding. The
    first call runs the model on a few tokens. If it cannot keep documents apart in a row, there is a
    warning, and each document gets a padded row of its own.

    Args:
        batch: A loader's batch of rows from `pack`, with `input_ids` and `position_ids`. If it has
            no `labels`, they are its tokens.
        model: A causal language model of `transformers`.
    """
    if not isinstance(batch, Mapping):
        raise TensorError(
            f"The batch is a {type(batch).__name__}. Give a dict, and then the model."
        )
    _columns.check_names([_IDS, POSITIONS], list(batch))
    if _MASK in batch:
        raise TensorError(
            "The packed rows have an attention_mask, with which tokens would attend across "
            "documents. Leave it out."
        )
    _check_labels(batch)
    model = _unwrapped(model)
    if not _is_causal(model):
        raise TensorError(
            f"{type(model).__name__} is not a causal language model of transformers, so it would "
            "attend across packed documents. Give it a mask of your own, or pad in place of packing."
        )
    taken = inspect.signature(getattr(model, "get_base_model", lambda: model)().forward).parameters
    given = {LABELS: batch[_IDS], **batch}
    inputs = {
        name: _torch_interop.tensor(part)
        for name, part in given.items()
        if name in (_IDS, POSITIONS, LABELS) or (name in taken and hasattr(part, "dtype"))
    }
    for name in (_IDS, POSITIONS, LABELS):
        part = inputs[name]
        if part.is_floating_point() or part.ndim != 2 or part.shape != inputs[_IDS].shape:
            raise TensorError(
                f'Column "{name}" is {part.dtype}{list(part.shape)}. Give an integer for each token '
                "of each row, as pack does."
            )
        inputs[name] = part.long()
    inputs[LABELS] = inputs[LABELS].masked_fill(inputs[POSITIONS] == 0, IGNORED)
    return _form(model, inputs[_IDS].device)(model, inputs)


def completed(model: Any, batch: Mapping[str, Any], used: _Inputs) -> _Inputs:
    """Returns what a Trainer has `used` of a batch, completed if the rows are packed.

    A model or a mask for each pair of tokens that is the user's own is left alone. Only the batch's
    columns decide, and not its values, so that all ranks try the model at the same step.
    """
    model = _unwrapped(model)
    if not (_IDS in used and POSITIONS in batch and hasattr(model, "can_generate")):
        return used
    if SEGMENTS in batch:
        if getattr(batch.get(_MASK), "ndim", 0) > 2:
            return used
    elif _MASK in batch or not _is_causal(model) or batch[POSITIONS].shape != batch[_IDS].shape:
        return used
    positions = _torch_interop.tensor(batch[POSITIONS]).to(used[_IDS].device)
    others = {name: part for name, part in used.items() if name not in (POSITIONS, SEGMENTS)}
    if LABELS not in used:
        _check_labels(batch)
    return others | packed_inputs(others | {POSITIONS: positions}, model)


def _check_labels(batch: Mapping[str, Any]) -> None:
    for name in [] if LABELS in batch else batch:
        if name.lower() in (LABELS, "label", "label_ids"):
            raise TensorError(
                f'The packed rows have "{name}" and no "labels", so every token would be learned. '
                "Rename that column, or leave it out."
            )


def _unwrapped(model: Any) -> Any:
    """Other wrappers pass attributes on, and may hold the weights in shards."""
    parallel = importlib.import_module("torch").nn.parallel
    model = getattr(model, "_orig_mod", model)
    if isinstance(model, parallel.DistributedDataParallel | parallel.DataParallel):
        return _unwrapped(model.module)
    return model


def _is_causal(model: Any) -> bool:
    generates = hasattr(model, "can_generate") and model.can_generate()
    return generates and not model.config.is_encoder_decoder


def _by_positions(model: Any, inputs: _Inputs) -> _Inputs:
    """Later releases build the mask from the positions, unless there is a cache."""
    return inputs | {"use_cache": False}


def _by_mask(model: Any, inputs: _Inputs) -> _Inputs:
    """Adds a mask of [rows, 1, length, length], in the additive form that eager and SDPA share."""
    torch, positions = importlib.import_module("torch"), inputs[POSITIONS]
    # A model takes such a mask as it is, in place of its own for local attention.
    for name in ("sliding_window", "attention_chunk_size"):
        window = getattr(model.config.get_text_config(), name, None)
        if window and window < positions.shape[1] and window <= int(positions.max()):
            raise TensorError(
                f"A document is longer than the model's {name} of {window}, which this transformers "
                "would ignore in packed rows. Upgrade it, or pack shorter rows."
            )
    documents = (positions == 0).cumsum(1)
    seen = (documents[:, :, None] == documents[:, None, :]).tril()[:, None]
    mask = torch.zeros_like(seen, dtype=model.dtype).masked_fill(
        ~seen, torch.finfo(model.dtype).min
    )
    return _by_positions(model, inputs) | {_MASK: mask}


def _in_one_row(model: Any, inputs: _Inputs) -> _Inputs:
    """Flash attention takes no such mask, and looks for documents only in a batch of one row."""
    torch, shape = importlib.import_module("torch"), inputs[_IDS].shape
    row = {
        name: part.flatten(0, 1)[None] if part.shape[:2] == shape else part
        for name, part in inputs.items()
    }
    starts = (row[POSITIONS][0] == 0).nonzero()[:, 0]
    edges = torch.cat([starts, starts.new_tensor([shape.numel()])]).int()
    for side in "qk":
        row |= {f"cu_seq_lens_{side}": edges, f"max_length_{side}": shape[1]}
    return _by_positions(model, row)


def _in_own_rows(model: Any, inputs: _Inputs) -> _Inputs:
    """Undoes the packing, and pads to the longest document. Any model takes such rows."""
    torch, shape = importlib.import_module("torch"), inputs[_IDS].shape
    is_first = inputs[POSITIONS] == 0
    is_first[:, 0] = True
    starts = is_first.flatten().nonzero()[:, 0]
    sizes = starts.diff(append=starts.new_tensor([shape.numel()]))
    # Each token of padding looks like a document, and a lone token has nothing to predict.
    kept = sizes >= sizes.max().clamp(max=2)
    columns = torch.arange(int(sizes.max()), device=starts.device)
    is_real = columns < sizes[kept, None]
    sources = starts[kept, None] + columns * is_real
    rows = {
        name: part.flatten(0, 1)[sources] if part.shape[:2] == shape else part
        for name, part in inputs.items()
        if name != POSITIONS
    }
    if LABELS in rows:
        rows[LABELS] = rows[LABELS].masked_fill(sources == sources[:, :1], IGNORED)
    return rows | {_MASK: is_real.long(), "use_cache": False}


def _form(model: Any, device: Any) -> _Form:
    attention = str(model.config._attn_implementation)
    chosen = _CHOSEN.setdefault(model, {})
    if attention in chosen:
        return chosen[attention]
    for form in [_in_one_row] if "flash" in attention else [_by_positions, _by_mask]:
        try:
            if _keeps_apart(model, form, device):
                return chosen.setdefault(attention, form)
        except (AttributeError, IndexError, RuntimeError, TypeError, ValueError) as raised:
            # A failure with the plainest arguments is not one of packing.
            if form is _by_positions and not isinstance(raised, TypeError):
                raise
    warnings.warn(
        f"{type(model).__name__} with {attention} attention does not keep packed documents apart in "
        f"transformers {importlib.import_module('transformers').__version__}. So each gets a padded "
        "row of its own, which takes more time and memory. To avoid that, upgrade transformers or "
        "choose another attn_implementation.",
        stacklevel=3,
    )
    return chosen.setdefault(attention, _in_own_rows)


def _keeps_apart(model: Any, form: _Form, device: Any) -> bool:
    """Tells whether a document has the same logits after another document as it has alone."""
    torch = importlib.import_module("torch")
    documents = torch.tensor([[4, 5, 6], [1, 2, 3], [7, 2, 3], [4, 5, 6]], device=device)
    documents *= max(model.config.get_text_config().vocab_size // 16, 1)
    inputs = {_IDS: documents.view(2, 6), POSITIONS: torch.arange(3, device=device).repeat(2, 2)}
    modes = [(module, module.training) for module in model.modules()]
    model.eval()
    try:
        with torch.no_grad():
            packed = model(**form(model, inputs))[0].float().reshape(4, 3, -1)
            alone = model(input_ids=documents, use_cache=False)[0].float()
    finally:
        for module, training in modes:
            module.training = training
    # Rounding moves the logits too, so the yardstick is what a token of the same document does.
    leak = (packed - alone)[1::2].abs().mean()
    context = (alone[2, 1:] - alone[1, 1:]).abs().mean()
    return bool(leak <= context / 5)
