"""The primitive operations with their shape rules, and `Tensor`'s operators in terms of them."""

from collections.abc import Callable

from ..core.tensor import Tensor
from . import contraction, elementwise

_REFLECTABLE = {
    "add": elementwise.add,
    "sub": elementwise.subtract,
    "mul": elementwise.multiply,
    "truediv": elementwise.divide,
    "floordiv": elementwise.floor_divide,
    "mod": elementwise.mod,
    "pow": elementwise.power,
    "and": elementwise.bitwise_and,
    "or": elementwise.bitwise_or,
    "xor": elementwise.bitwise_xor,
}


def _reflected(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    return lambda x, y: function(y, x)


for _name, _method in {
    **{f"__{name}__": function for name, function in _REFLECTABLE.items()},
    **{f"__r{name}__": _reflected(function) for name, function in _REFLECTABLE.items()},
    "__neg__": elementwise.negate,
    "__abs__": elementwise.abs,
    "__invert__": elementwise.invert,
    "__eq__": elementwise.equal,
    "__ne__": elementwise.not_equal,
    "__lt__": elementwise.less,
    "__le__": elementwise.less_equal,
    "__gt__": elementwise.greater,
    "__ge__": elementwise.greater_equal,
    "__matmul__": contraction.matmul,
    "_convert": elementwise.convert,
}.items():
    setattr(Tensor, _name, _method)
