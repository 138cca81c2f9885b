"""The registry, and the built-in converters from each framework's operators to the builder."""
