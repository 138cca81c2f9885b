"""Tell a model's learned tensors from the constants that are part of its formulas.

Converters and lowering may build on a constant's elements, such as the 2 of a square. A weight is
only passed along, so that its elements stay out of the code, and other weights can use that code.
"""

import re

import numpy as np

from strop.mhlo_builder import Tensor, bfloat16, is_float
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.dtypes import supported
from strop.mhlo_builder.core.folding import SMALL
from strop.support.weights import Weight, is_uniform

_TAKES_BIAS = re.compile(r"onnx::(Add|Gemm|Conv|ConvTranspose)")
_TAKES_CODES = re.compile(r".*::(DequantizeLinear|QLinear\w+|QGemm|\w+Integer\w*|MatMulNBits)")


def stored_tensor(name: str, array: np.ndarray, reader: str) -> Tensor:
    """`reader` is the first operator that takes it."""
    builder, dtype = current(), supported(array.dtype)
    weight = Weight(name, array, is_replaceable=False)
    if _is_learned(array, reader):
        return builder.weight(weight)
    return builder.constant(builder.specialize(weight), dtype, name)


def is_table(attribute: object) -> bool:
    """Return whether it is more than one float, or more than a shape's worth of anything."""
    if isinstance(attribute, np.ndarray):
        return attribute.size > 1
    if not isinstance(attribute, list) or len(attribute) < 2:
        return False
    return len(attribute) > SMALL or isinstance(attribute[0], float)


def _is_learned(array: np.ndarray, reader: str) -> bool:
    if not (array.ndim and array.size):
        return False
    if not is_float(array.dtype):  # equal ones are a zero point
        may_be_codes = array.size > SMALL or _TAKES_CODES.fullmatch(reader)
        return bool(may_be_codes and (array != array.flat[0]).any())
    if array.size > SMALL or not is_uniform(array):
        return True
    with np.errstate(all="ignore"):
        is_round = array.astype(bfloat16).astype(array.dtype).tobytes() == array.tobytes()
    return not is_round and bool(_TAKES_BIAS.fullmatch(reader))
