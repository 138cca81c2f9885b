"""CHLO's functions, as operations, as composites and as the custom calls that XLA knows."""

from collections.abc import Callable

from strop import mhlo_builder as hlo
from strop.converters.registry import converter
from strop.errors import UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.ops.elementwise import uniform_value
from strop.mhlo_builder.special import bessel, floats, gamma, gaussian, trigonometry

from .conventions import custom_call

_FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    "acos": trigonometry.acos,
    "acosh": trigonometry.acosh,
    "asin": trigonometry.asin,
    "asinh": trigonometry.asinh,
    "atan": trigonometry.atan,
    "atanh": trigonometry.atanh,
    "bessel_i1e": lambda x: bessel.scaled_i(x, 1),
    "cosh": trigonometry.cosh,
    "digamma": gamma.digamma,
    "erf_inv": gaussian.erfinv,
    "erfc": gaussian.erfc,
    "lgamma": gamma.lgamma,
    "next_after": floats.nextafter,
    "sinh": trigonometry.sinh,
    "square": lambda x: x * x,
    "tan": hlo.tan,
    "zeta": gamma.zeta,
}
for _name, _function in _FUNCTIONS.items():
    converter(f"chlo::{_name}", f"mhlo::{_name}", custom_call(f"mhlo.{_name}"))(_function)
converter("chlo::erf", "mhlo::erf")(hlo.erf)  # its custom call is among our own


@converter("chlo::polygamma")
def polygamma(order: Tensor, x: Tensor) -> Tensor:
    if (n := uniform_value(order)) is None or not (n >= 0 and float(n).is_integer()):
        raise UnsupportedError("the order is not one whole constant")
    return gamma.polygamma(x, int(n))
