"""Saves networks with their preprocessing, and scores DataFrames with saved models."""
