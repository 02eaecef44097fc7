"""Makes one table of Parquet files that have no log."""
