"""Tiny language models, and their loss on examples that are not packed."""

import numpy as np
import transformers

import torch

LENGTH, VOCABULARY = 16, 32


def tiny(family, attention="sdpa", **more):
    """Its weights are large enough for a token of another document to move the loss."""
    torch.manual_seed(0)
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    if family == "gpt2":
        sizes |= {"attn_pdrop": 0, "embd_pdrop": 0, "resid_pdrop": 0}
    else:
        sizes |= {"intermediate_size": 32, "num_key_value_heads": 2}
    config = transformers.AutoConfig.for_model(
        family,
        vocab_size=VOCABULARY,
        bos_token_id=1,
        eos_token_id=2,
        initializer_range=0.3,
        **sizes | more,
    )
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def examples():
    """Returns pairs of ids and labels. Some have no prompt, and so a label at their first token."""
    rng, rows = np.random.default_rng(0), []
    for length in [LENGTH, 2, 1, *rng.integers(2, 10, 12)]:
        ids, prompt = rng.integers(0, VOCABULARY, length).tolist(), int(rng.integers(0, length))
        rows.append((ids, [-100] * prompt + ids[prompt:]))
    return rows


def one_by_one(model, rows):
    """Returns the mean loss of all predicted tokens."""
    logits = torch.cat([model(torch.tensor([ids])).logits[0, :-1] for ids, _ in rows])
    targets = torch.tensor([label for _, labels in rows for label in labels[1:]])
    return torch.nn.functional.cross_entropy(logits, targets)
