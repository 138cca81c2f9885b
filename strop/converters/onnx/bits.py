"""Operators on the bits of elements."""
