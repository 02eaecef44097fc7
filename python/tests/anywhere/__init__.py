"""Tests that hold every kind of session to the same values. `--session` picks the kind."""
