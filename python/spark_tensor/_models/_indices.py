"""Makes an ONNX export refuse the indices that torch refuses.

ONNX counts a negative index from the end. While a module is traced, such an index is replaced by
one past the end, which the runtime refuses.
"""

from collections.abc import Callable, Sequence
from typing import Any

# These take (input, dim, index, ...). Indexing with brackets allows negatives in torch too.
_ALONG_AN_AXIS = (
    *("gather", "index_select", "index_add", "index_copy"),
    *("scatter", "scatter_add", "scatter_reduce"),
)


def checked() -> Any:
    """Returns the context to trace a module in."""
    from torch.nn import functional

    import torch

    along = {
        getattr(owner, name + suffix)
        for name in _ALONG_AN_AXIS
        for owner, suffix in [(torch, ""), (torch.Tensor, ""), (torch.Tensor, "_")]
        if hasattr(owner, name + suffix)
    }

    def inside(indices: torch.Tensor, length: int) -> torch.Tensor:
        return indices.masked_fill(indices < 0, length)

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self,
            func: Callable[..., Any],
            types: Any,
            args: Sequence[Any] = (),
            kwargs: dict[str, Any] | None = None,
        ) -> Any:
            call = _Call(list(args), dict(kwargs or {}))
            if func in (functional.embedding, functional.embedding_bag):
                call.set(0, "input", inside(call.get(0, "input"), call.get(1, "weight").shape[0]))
            elif func is torch.embedding:
                rows = call.get(0, "weight").shape[0]
                call.set(1, "indices", inside(call.get(1, "indices"), rows))
            elif func in along and call.get(0, "input").ndim:
                length = call.get(0, "input").shape[call.get(1, "dim")]
                call.set(2, "index", inside(call.get(2, "index"), length))
            elif func is functional.one_hot and (count := call.get(1, "num_classes", -1)) > 0:
                # ONNX gives zeros for a class that is too large, so each is looked up first.
                ids = call.get(0, "input")
                call.set(0, "input", torch.arange(count)[inside(ids, count)])
            return func(*call.args, **call.kwargs)

    return Mode()


class _Call:
    """The arguments of a call, each of which may be given by position or by name."""

    def __init__(self, args: list[Any], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs

    def get(self, position: int, name: str, default: Any = None) -> Any:
        return self.args[position] if position < len(self.args) else self.kwargs.get(name, default)

    def set(self, position: int, name: str, value: Any) -> None:
        if position < len(self.args):
            self.args[position] = value
        else:
            self.kwargs[name] = value
