"""Get a graph from each kind of PyTorch model, one that is valid for a given call."""
