"""Which rows each batch has, as pure functions of the seed, the epoch and the rank. It does no I/O."""
