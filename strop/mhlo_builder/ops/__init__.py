"""The primitive operations, with their shape rules."""
