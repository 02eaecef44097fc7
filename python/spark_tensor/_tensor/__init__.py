"""Tensors, ragged rows and columns, and how they are collated. It needs no PySpark."""
