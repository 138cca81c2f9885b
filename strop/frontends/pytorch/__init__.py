"""The PyTorch frontends. TorchScript and FX graphs become one `ir`, for one interpreter."""
