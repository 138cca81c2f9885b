"""Loss functions and distances."""
