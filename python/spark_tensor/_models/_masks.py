"""Where the masks of padded features go among a network's arguments."""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from spark_tensor._models._networks import File, Network
from spark_tensor._preprocess._pad import PaddedColumn
from spark_tensor._tensor import _arrays, _columns
from spark_tensor._tensor._errors import TensorError
from spark_tensor._tensor._padding import Padding

_USUAL = ("attention_mask", "attn_mask", "mask")


class Call(NamedTuple):
    """How the network is called. `features` include the masks."""

    features: list[str]
    padded: list[PaddedColumn]
    by_name: bool


def call(
    network: Network, features: list[str], pad: Mapping[str, Padding], columns: Collection[str]
) -> Call:
    """Places the masks among the features. `columns` are what the preprocessor gives; docs/predict.md has the rules."""
    _columns.check_names(list(pad), features)
    names, paddings = list(features), dict(pad)
    named = {each.mask for each in pad.values()}
    masks = [name for name in features if pad and name.endswith("mask") and name not in named]
    brought = [name for name in masks if name in columns]
    paddings |= {name: _like(next(iter(pad.values()))) for name in brought if name not in pad}
    wanted = [name for name in masks if name not in columns]
    padded = []
    for name in sorted(paddings, key=features.index):
        padding = paddings[name]
        mask = padding.mask
        if mask is True:
            mask = not brought and (wanted.pop(0) if wanted else _place(network, name, names))
        elif mask in columns:
            raise TensorError(
                f'There is a column "{mask}" already. Pad that, or give the mask of "{name}" another name.'
            )
        if mask and mask not in names:
            names.insert(names.index(name) + 1, str(mask))
        loaders = isinstance(padding.mask, str) and not isinstance(network, File)
        dtype = (
            "int64"
            if loaders or not mask
            else network.mask_dtype(str(mask), names.index(str(mask)))
        )
        padded.append(
            PaddedColumn(
                column=name,
                fill=padding.fill + 0,
                axes=tuple(padding.axes or ()),
                left=padding.left,
                length=-1 if padding.length is None else padding.length,
                multiple=padding.multiple_of,
                mask=str(mask or ""),
                mask_dtype=_arrays.dtype_of(dtype),
            )
        )
    is_whole = bool(pad) or isinstance(network, File) or set(network.required) <= set(names)
    by_name = is_whole and set(names) <= set(network.parameters)
    return Call(sorted(names, key=network.parameters.index) if by_name else names, padded, by_name)


def _like(padding: Padding) -> Padding:
    return Padding(0, None, padding.left, padding.length, padding.multiple_of)


def _place(network: Network, column: str, names: list[str]) -> str | bool:
    """Chooses a name for a mask that the user has not named, or returns False if the network takes none."""
    own = f"{column}_mask"
    if not set(names) <= set(network.parameters):
        # By position, and only where a mask is due.
        due = len(names) < len(network.required) or not network.parameters
        if not due and len(names) < len(network.parameters):
            values, after = network.parameters[names.index(column) :][:2]
            due = after in (f"{values}_mask", *_USUAL) and after not in network.required
        return own if due else False
    free = [name for name in network.parameters if name not in names]
    known = [name for name in (own, *_USUAL) if name in free]
    return next(iter(known or [name for name in free if name in network.required]), False)
