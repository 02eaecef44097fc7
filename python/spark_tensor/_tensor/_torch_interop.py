"""Lets Ragged, Padded and Masked work in torch. Nothing here imports torch before it is needed."""

import importlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

_WAITING: list[tuple[type, tuple[str, ...], Callable[..., Any]]] = []


def declare(kind: type, parts: tuple[str, ...], build: Callable[..., Any]) -> None:
    """Makes a class a node of torch's pytrees, now or at the first `announce` that finds torch."""
    _WAITING.append((kind, parts, build))
    announce()


def announce() -> None:
    """Registers the declared classes, if torch has been imported by now."""
    while _WAITING and "torch" in sys.modules:
        _register(*_WAITING.pop())


def _register(kind: type, parts: tuple[str, ...], build: Callable[..., Any]) -> None:
    pytree = importlib.import_module("torch.utils._pytree")
    # Only later releases take a named tuple's subclass for a node by themselves.
    if hasattr(pytree, "is_namedtuple_class") and pytree.is_namedtuple_class(kind):
        return
    pytree.register_pytree_node(
        kind,
        lambda node: ([getattr(node, name) for name in parts], None),
        lambda children, _: build(*children),
        serialized_type_name=f"spark_tensor.{kind.__name__}",
        flatten_with_keys_fn=lambda node: (
            [(pytree.GetAttrKey(name), getattr(node, name)) for name in parts],
            None,
        ),
    )


def tensor(part: Any) -> Any:
    """Returns a torch tensor over a NumPy array's memory, and a tensor or Ragged as it is."""
    if not isinstance(part, np.ndarray):
        return part
    torch = importlib.import_module("torch")
    announce()
    array = part if part.flags.carray else part.copy()
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("int16")).view(torch.bfloat16)
    return torch.from_numpy(array)


def moved(values: Any, others: tuple[Any, ...], *args: Any, **kwargs: Any) -> list[Any]:
    """Calls `to` on the values, and has the others follow to their device in their own dtypes."""
    values = tensor(values).to(*args, **kwargs)
    device = (values if hasattr(values, "device") else values.values).device
    eager = kwargs.get("non_blocking", False)
    return [values, *(tensor(each).to(device, non_blocking=eager) for each in others)]


def pinned(*parts: Any) -> list[Any]:
    return [tensor(each).pin_memory() for each in parts]
