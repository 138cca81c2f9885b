"""Sequences and optionals, whose structure is known when the model is compiled."""
