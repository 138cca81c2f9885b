"""Branches and loops that run in the generated code."""
