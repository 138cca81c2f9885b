import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto, helper
from onnx.reference import ReferenceEvaluator

import strop
from strop.testing import assert_converts
from tests.converters.onnx.codes import codes
from tests.onnx_models import check, one_node, parse


def test_shifts():
    x, bits = np.int8([-128, -3, 5, 127]), np.int8([[1], [8], [-1]])
    far = np.int8([[-1, -1, 0, 0]] * 2)
    check("BitShift", x, bits, direction="RIGHT", opset=28, expected=np.vstack([x >> 1, far]))
    check("BitShift", codes(9), codes(1, 9) % 8, direction="LEFT")


@pytest.mark.parametrize(
    ("x", "to"),
    [
        (codes(9).astype(ml_dtypes.uint4), ml_dtypes.float4_e2m1fn),
        (np.float32([1.5, -0.0, np.inf]), np.int32),
        (np.uint8([0, 1]), np.bool_),
    ],
)
def test_bit_cast(x, to):
    code = helper.np_dtype_to_tensor_dtype(np.dtype(to))
    check("BitCast", x, to=code, opset=26, expected=x.view(to))


def test_bit_cast_needs_equal_widths():
    model, arguments = one_node("BitCast", codes(2), to=TensorProto.INT4, opset=26)
    with pytest.raises(strop.StropError, match="cannot read the bits"):
        strop.compile(model, arguments)


@pytest.mark.parametrize(
    ("options", "radix", "word"),
    [
        ("bits = 3", 8, 2),
        ("bits = 4", 16, 12),
        ("radix = 3, group_size = 5", 3, 12),
        ("radix = 7, group_size = 22", 7, 2),
    ],
)
def test_pack_and_unpack(options, radix, word):
    model = parse(
        f"""(uint8[N, 2] x) => (packed, y) {{
            packed = Pack <{options}, axis = 0, output_type = {word}> (x)
            shape = Shape <end = 1> (x)
            count = Squeeze (shape)
            y = Unpack <{options}, axis = 0> (packed, count)
        }}""",
        opset=29,
    )
    fast = assert_converts(model, (codes(47, 2) % radix,))
    x = codes(5, 2) % radix
    np.testing.assert_equal(fast(x), ReferenceEvaluator(model).run(None, {"x": x}))
    with pytest.raises(strop.InputError, match=f"code {radix} is not below"):
        fast(np.full((5, 2), radix, np.uint8))
