"""Read TorchScript and FX graphs, and trace functions into the latter."""
