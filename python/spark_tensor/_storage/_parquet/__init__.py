"""Reads Parquet files for any table format: their footers, columns and row groups."""
