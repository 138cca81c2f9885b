"""Compiled models, as users hold them."""
