"""Run a PyTorch model as one program, or as several with PyTorch in between."""
