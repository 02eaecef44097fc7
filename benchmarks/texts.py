"""Makes English texts of mixed lengths, from the language reference that comes with Python."""

from pydoc_data.topics import topics

import numpy as np


def mixed_texts(count: int, median: int = 75, most: int = 4000) -> list[str]:
    """Returns runs of neighbouring words. Their lengths in words are log-normal, in no order."""
    words, random = " ".join(topics.values()).split(), np.random.default_rng(0)
    lengths = np.clip(random.lognormal(np.log(median), 1.0, count).astype(int), 1, most)
    starts = random.integers(0, len(words) - most, count)
    return [" ".join(words[at : at + n]) for at, n in zip(starts, lengths, strict=True)]
