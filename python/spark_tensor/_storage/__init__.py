"""Opens snapshots and tables where they lie, and fetches their blocks. It needs no PySpark."""
