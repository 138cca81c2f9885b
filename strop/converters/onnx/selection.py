"""Sorting, and results whose size depends on the data."""
