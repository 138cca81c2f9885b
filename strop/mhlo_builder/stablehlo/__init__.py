"""Write a graph as StableHLO, and read it back."""
