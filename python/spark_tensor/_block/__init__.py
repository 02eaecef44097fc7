"""Rows at rest, as blocks of columns, and the orders in which they are read. It needs no PySpark."""
