import ml_dtypes
import numpy as np
import pytest
from onnx import TensorProto

import strop
from strop.mhlo_builder.composites.quantized import gguf
from strop.testing import assert_converts
from tests.converters.onnx.codes import codes
from tests.onnx_models import SPECIAL, check, check_calls, one_node, randn

SCALE, ZERO = np.float32(0.02), np.uint8(121)


def check_with_reference(op, *inputs, **options):
    return assert_converts(*one_node(op, *inputs, opset=29, **options))


def test_quantize_saturates_and_rounds_ties_to_even():
    check("QuantizeLinear", SPECIAL[1:], np.float32(1), np.int8(3), opset=10)
    check("QuantizeLinear", randn(3, 4), abs(randn(3)) / 50, codes(3), axis=-2, free=True)


@pytest.mark.parametrize("dtype", [ml_dtypes.int4, ml_dtypes.uint2, ml_dtypes.float6_e2m3fn])
def test_blocks(dtype):
    scale, zero = abs(randn(2, 3)) / 4, (codes(2, 3) % 2).astype(dtype)
    check_with_reference("QuantizeLinear", randn(2, 7), scale, zero, block_size=3, free=True)
    x = codes(2, 7).astype(dtype)
    check_with_reference("DequantizeLinear", x, scale, zero, block_size=3)


@pytest.mark.parametrize("saturate", [0, 1])
def test_quantize_to_float8(saturate):
    options = {"output_dtype": TensorProto.FLOAT8E4M3FN, "saturate": saturate}
    check_with_reference("QuantizeLinear", SPECIAL, SCALE, **options)


def test_dequantize_by_a_power_of_two():
    scale = np.float32([0.25, 8]).astype(ml_dtypes.float8_e8m0fnu)
    x = randn(3, 2).astype(ml_dtypes.float4_e2m1fn)
    check_with_reference("DequantizeLinear", x, scale, output_dtype=TensorProto.FLOAT16)


def test_a_scale_of_the_wrong_size_is_rejected():
    model, arguments = one_node("DequantizeLinear", codes(2, 4), randn(3))
    with pytest.raises(strop.StropError, match="scale's size"):
        strop.compile(model, arguments)


def test_dynamic_quantize():
    model, _ = one_node("DynamicQuantizeLinear", randn(3, 9), outputs=3, free=True)
    inputs = randn(3, 9), abs(randn(2, 50)), -abs(randn(2, 2)), np.zeros((2, 2), np.float32)
    check_calls(strop.compile(model), model, *((x,) for x in inputs))


@pytest.mark.parametrize(
    ("a", "b", "a_zero", "b_zero"),
    [
        ((3, 700), (700, 5), (3,), (5,)),
        ((2, 3, 4), (2, 4, 5), (2, 3, 1), (2, 1, 5)),
        ((4,), (2, 4, 5), (), (5,)),
        ((3, 4), (4,), (3,), (1,)),
    ],
)
def test_matmul_integer(a, b, a_zero, b_zero):
    a, a_zero, b, b_zero = codes(*a), codes(*a_zero), *(codes(*s, dtype="i1") for s in (b, b_zero))
    rows = a_zero[:, None] if a_zero.ndim == 1 else a_zero
    expected = (a.astype(np.int32) - rows) @ (b.astype(np.int32) - b_zero)
    check("MatMulInteger", a, b, a_zero, b_zero, expected=expected, free=True)


def test_qlinear_matmul():
    b = codes(7, 5), abs(randn(5)) / 50, codes(5)
    check("QLinearMatMul", codes(2, 3, 7), SCALE, ZERO, *b, np.float32(0.1), ZERO)


def test_convolutions_pad_with_the_zero_point():
    x, weight, options = codes(1, 4, 5, 5), codes(6, 2, 3, 3), {"group": 2, "pads": [1, 0, 2, 1]}
    check("ConvInteger", x, weight, ZERO, np.uint8(7), **options)
    weights = weight, abs(randn(6)) / 50, np.full(6, 128, np.uint8)
    bias = codes(6).astype(np.int32) * 9
    check("QLinearConv", x, SCALE, ZERO, *weights, np.float32(0.2), ZERO, bias, **options)


@pytest.mark.filterwarnings("ignore:invalid value", "ignore:overflow")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(n, marks=[] if n in ("q5_k", "mxfp4") else pytest.mark.slow)
        for n in gguf.FORMATS
    ],
)
def test_dequantize_packed(name):
    layout = gguf.FORMATS[name]
    shape = [3, 2 * layout.elements]
    check_with_reference(
        "DequantizePacked", codes(6 * layout.size), format=f"gguf:{name}", shape=shape
    )


def test_codebook_formats_are_refused():
    model, arguments = one_node(
        "DequantizePacked", codes(50), format="gguf:iq1_s", shape=[256], opset=29
    )
    with pytest.raises(strop.UnsupportedError, match="iq1_s"):
        strop.compile(model, arguments)
