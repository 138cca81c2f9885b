"""Notice whether a PyTorch model is still as it was compiled. This needs no compiler."""
