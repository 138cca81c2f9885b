"""Everything that our modules hold beyond plain StableHLO."""

# Custom calls.
ERF = "mhlo.erf"  # (x) -> erf(x), under the name that XLA knows it by
CHECK = "strop.check"  # (condition, *values): fail with the message in `backend_config`
ASSUME = "strop.assume"  # (condition on sizes): the program is valid only where it holds
SIZE = "strop.size"  # (x) -> x, which is used as a size: fail unless it is a valid one
SCAN = "strop.scan"  # (x) -> running totals; `backend_config` is the combiner and the axis
FOREST = "strop.forest"  # as `ops/forest.py` says; `backend_config` is the combiner

# The name of the last input of a program that draws random numbers: fresh bits, and a call count.
SEED = "strop.seed"

# Attributes of the arguments of @main.
NAME = "strop.name"  # an input's name
SIZES = "strop.sizes"  # per axis, the name of its symbol, or "" if the size is fixed
EXAMPLE = "strop.example"  # per axis, the size to tune for, or -1
WEIGHT = "strop.weight"  # the key of a trailing argument in the table of arrays
BOUNDS = "strop.bounds"  # two integers that all of such an argument's elements lie between
