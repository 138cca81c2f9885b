"""`trainable=True`: programs that take live parameters, and their backward passes for autograd."""
