"""Cuts a batch into runs of rows with similar lengths, as Java's `LengthBatching` does."""

from dataclasses import dataclass

import numpy as np

from spark_tensor._tensor._arrays import Array

# A run's fixed cost, in padded positions. The smaller a network is, the more it computes in that time.
_CPU_SLACK, _GPU_SLACK, _SLACK_BYTES = 32, 2048, 1 << 30
_CPU_SHARE, _GPU_SHARE = 1 / 32, 1 / 4
# More tokens at once would leave a core's cache, or take too much of a GPU's memory.
_CPU_TOKENS, _GPU_TOKENS = 512, 16384
# A user's network may need a minimum length, as a convolution does.
_SHORTEST = 8


@dataclass(frozen=True)
class LengthBatching:
    """A run ends where its padding would cost more than another run.

    Args:
        slack: The positions of padding that any run may have.
        share: The padding that a large run may have, as a part of its real positions.
        most: The most positions in a run of several rows; 0 for no limit.
        shortest: A shorter row starts no run.
    """

    slack: int
    share: float
    most: int
    shortest: int

    @staticmethod
    def of(weight_bytes: int, on_gpu: bool, is_embedding: bool) -> "LengthBatching":
        slack, share, tokens = (
            (_GPU_SLACK, _GPU_SHARE, _GPU_TOKENS)
            if on_gpu
            else (_CPU_SLACK, _CPU_SHARE, _CPU_TOKENS)
        )
        slack = max(slack, _SLACK_BYTES // max(1, weight_bytes))
        most, shortest = (tokens, 0) if is_embedding else (0, _SHORTEST)
        return LengthBatching(slack, share, most, shortest)

    def runs(self, rows: Array, sizes: Array) -> list[Array]:
        """Returns these rows in runs, longest first. `sizes` has the positions of every row."""
        own = sizes[rows]
        padded, real = int(own.max()) * len(own), int(own.sum())
        if self._fits(padded, real):
            return [rows]
        order = np.argsort(-own, kind="stable")
        ordered: list[int] = own[order].tolist()
        starts, real = [0], ordered[0]
        for at in range(1, len(ordered)):
            real += ordered[at]
            padded = ordered[starts[-1]] * (at + 1 - starts[-1])
            if ordered[at] >= self.shortest and not self._fits(padded, real):
                starts.append(at)
                real = ordered[at]
        return np.split(rows[order], starts[1:])

    def _fits(self, padded: int, real: int) -> bool:
        return padded - real <= max(self.slack, self.share * real) and not 0 < self.most < padded
