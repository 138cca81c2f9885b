"""Write compiled programs out: as a saved file, as a C library or inside TorchScript."""
