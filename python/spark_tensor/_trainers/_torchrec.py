"""Joins columns of ids into TorchRec's batch."""

import importlib
from collections.abc import Mapping, Sequence
from typing import Any

from spark_tensor._tensor import _columns, _torch_interop
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._ragged import Ragged


def keyed_jagged(
    batch: Mapping[str, Any], keys: Sequence[str], weights: Sequence[str] | None = None
) -> Any:
    """Joins columns of ids into TorchRec's `KeyedJaggedTensor`.

    Args:
        batch: A loader's batch.
        keys: The columns of integer ids: ragged, or with the same number in each row.
        weights: For each key, a column with a weight for each of its ids. None by default.
    """
    torch = importlib.import_module("torch")
    if isinstance(keys, str) or not keys or len(keys if weights is None else weights) != len(keys):
        raise TensorError(f"The keys are {keys!r}. Give a list of names, and any weights for each.")
    _columns.check_names([*keys, *(weights or ())], list(batch))
    values, lengths = zip(*(_flat(batch[key]) for key in keys), strict=True)
    for key, ids, own in zip(keys, values, lengths, strict=True):
        if ids.is_floating_point() or len(own) != len(lengths[0]):
            raise TensorError(
                f'Column "{key}" has {len(own)} rows of {ids.dtype}. Give {len(lengths[0])} rows of integers.'
            )
    amounts = []
    for key, name, own in zip(keys, weights or (), lengths, strict=False):
        amount, counts = _flat(batch[name])
        if not torch.equal(counts, own):
            raise TensorError(f'"{name}" and "{key}" differ in lengths. Give a weight for each id.')
        amounts.append(amount)
    return importlib.import_module("torchrec").KeyedJaggedTensor(
        keys=list(keys),
        values=torch.cat(values),
        weights=torch.cat(amounts) if amounts else None,
        lengths=torch.cat(lengths),
        stride=len(lengths[0]),
        length_per_key=[len(ids) for ids in values],
    )


def _flat(column: Any) -> tuple[Any, Any]:
    """Returns the values, and how many each row has."""
    if isinstance(column, Ragged):
        return _torch_interop.tensor(column.values), _torch_interop.tensor(column.offsets).diff()
    if not hasattr(column, "dtype"):
        raise TensorError(f"A {type(column).__name__} holds no ids. Load it with no pad or fill.")
    ids = _torch_interop.tensor(column)
    width = ids.shape[1:].numel()
    return ids.reshape(-1), ids.new_full(
        [len(ids)], width, dtype=importlib.import_module("torch").int64
    )
