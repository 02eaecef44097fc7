"""Reads Delta tables, and looks them up in Unity Catalog."""
