"""Fits loaders and batches to other libraries, which only these modules import."""
