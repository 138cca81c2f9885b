"""The graph that TorchScript and FX are both read into, and what is known about it."""
