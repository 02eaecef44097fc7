"""Runs image steps: where each row is cut, how its file is decoded, and the batch that results."""
