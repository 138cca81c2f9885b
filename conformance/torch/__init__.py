"""PyTorch's OpInfo samples, as a test suite."""
