"""Decide what is stored, which loops run together, and where buffers live."""
