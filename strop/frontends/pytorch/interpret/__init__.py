"""Run a graph on symbolic tensors, calling a converter for each operator."""
