"""Turn views and in-place writes into pure values, which is all that converters see."""
