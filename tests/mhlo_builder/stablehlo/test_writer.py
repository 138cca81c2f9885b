"""The module is real StableHLO: its reference interpreter and its serializer take it."""

import numpy as np
import pytest

from strop import mhlo_builder as hlo
from strop.lowering import pipeline, target
from strop.mhlo_builder.stablehlo.dialect import dense_attribute, dense_values
from strop.mhlo_builder.stablehlo.mlir import ir, new_context, stablehlo
from strop.mhlo_builder.stablehlo.writer import Module
from tests.building import Compiled, assert_close, build, randn


def every_primitive(x):
    window = hlo.Window([2, 2], [2, 1], [1, 2], [(1, 0), (0, 2)])
    y = hlo.convolution(x, hlo.constant(randn(10, 2, 2, 2)), None, window, groups=2)
    y = hlo.max_pool(hlo.tanh(y), window)
    y = hlo.concatenate([hlo.flip(y, 2), hlo.slice_axis(y, 2, 1, None, 2)], 2)
    y = hlo.take(hlo.swap_axes(y, 1, 3), hlo.constant([9, 0, 3]), 3) + hlo.iota([3], 0, y.dtype)
    return hlo.softmax(hlo.reshape(y, [-1, 3]) @ hlo.constant(randn(3, 30)), -1)


def test_the_reference_interpreter_agrees():
    x = randn(2, 4, 9, 8)
    compiled = Compiled(every_primitive, x)
    module = compiled.module
    with module.stablehlo.context, ir.Location.unknown():
        arguments = [dense_attribute(array) for array in (x, *module.weights.values())]
        (result,) = stablehlo.eval_module(module.stablehlo, arguments)
        assert_close(compiled(x), dense_values(result, hlo.float32))


@pytest.mark.parametrize("free", [(), (0, 2, 3)])
def test_printed_and_parsed_it_gives_the_same_program(free):
    module = build(every_primitive, randn(2, 4, 9, 8), free=free)
    parsed = Module(ir.Module.parse(module.text(), new_context()), module.weights)
    first, second = (pipeline.lower(m, target.host()) for m in (module, parsed))
    assert first.code == second.code and first.kernels == second.kernels


def test_it_survives_portable_serialization():
    def checked(x):
        hlo.check(x < 100, "too large")
        return hlo.erf(every_primitive(x))

    text = build(checked, randn(2, 4, 9, 8), free=(0,)).text()
    artifact = stablehlo.serialize_portable_artifact_str(text, stablehlo.get_current_version())
    restored = str(stablehlo.deserialize_portable_artifact(new_context(), artifact))
    assert "strop.weight" in restored and "strop.check" in restored


@pytest.mark.parametrize("dtype", [hlo.bool_, hlo.uint8, hlo.int64, hlo.float16, hlo.bfloat16])
def test_constants_keep_their_values(dtype):
    values = np.array([1, 0, 3, 0, 0, 1, 1, 100, 0, 2, 5]).astype(dtype)
    x = np.zeros(11, dtype)
    assert (Compiled(lambda x: hlo.maximum(x, hlo.constant(values)), x)(x) == values).all()


def test_sizes_that_may_be_negative_divide_downward():
    def sizes(x):
        n, m = x.shape
        return hlo.constant([(n - 3 * m) // (m + 1), (n - 3 * m) % (m + 1), (5 - n) // 2])

    compiled = Compiled(sizes, randn(4, 4), free=(0, 1))
    for n, m in [(0, 0), (1, 5), (20, 2), (6, 3)]:
        assert compiled(randn(n, m)).tolist() == [*divmod(n - 3 * m, m + 1), (5 - n) // 2]
