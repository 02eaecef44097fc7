"""Spells a transformer's attention and GELU so that ONNX Runtime runs them in fewer passes.

Only standard operators come of it, so any release and any device runs the export.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any


def spelled() -> Any:
    """Returns the context to trace a module in."""
    from torch.nn import functional

    import torch

    def gelu(input: torch.Tensor, approximate: str = "none") -> torch.Tensor:
        if approximate != "none":
            return functional.gelu(input, approximate=approximate)
        # The runtime fuses this order of the factors, and not the exporter's own.
        return input * (torch.erf(input / math.sqrt(2)) + 1) * 0.5

    def attention(
        query: torch.Tensor,
        key: torch.Tensor,
        value: torch.Tensor,
        attn_mask: torch.Tensor | None = None,
        dropout_p: float = 0.0,
        is_causal: bool = False,
        *,
        scale: float | None = None,
        enable_gqa: bool = False,
    ) -> torch.Tensor:
        if attn_mask is None or dropout_p or is_causal or enable_gqa:
            return functional.scaled_dot_product_attention(
                query,
                key,
                value,
                attn_mask,
                dropout_p,
                is_causal,
                scale=scale,
                enable_gqa=enable_gqa,
            )
        if attn_mask.dtype == torch.bool:
            # The exporter masks with an infinity, and then searches all scores for NaN.
            lowest = torch.finfo(query.dtype).min
            attn_mask = torch.where(attn_mask, 0.0, lowest).to(query.dtype)
        factor = query.shape[-1] ** -0.5 if scale is None else scale
        return (query @ key.transpose(-1, -2) * factor + attn_mask).softmax(-1) @ value

    own: dict[Any, Callable[..., Any]] = {
        functional.gelu: gelu,
        functional.scaled_dot_product_attention: attention,
    }

    class Mode(torch.overrides.TorchFunctionMode):
        def __torch_function__(
            self,
            func: Callable[..., Any],
            types: Any,
            args: Sequence[Any] = (),
            kwargs: dict[str, Any] | None = None,
        ) -> Any:
            return own.get(func, func)(*args, **(kwargs or {}))

    return Mode()
