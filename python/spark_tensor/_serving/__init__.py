"""Saved models with no Spark: their Python code, `load_model` and the command line."""
