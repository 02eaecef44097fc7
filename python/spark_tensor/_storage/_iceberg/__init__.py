"""Iceberg tables, by version 1 to 3 of the table spec."""
