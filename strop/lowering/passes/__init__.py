"""Rewrites from one graph to another."""
