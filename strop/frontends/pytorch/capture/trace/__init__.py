"""Trace a plain module on a copy of itself."""
