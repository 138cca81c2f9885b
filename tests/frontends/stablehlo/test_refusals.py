"""Modules that strop cannot compile, and files that are no modules."""

from random import Random

import numpy as np
import pytest

from strop import ModelError, UnsupportedError
from strop.frontends import open_source
from strop.support import limits
from tests.stablehlo_modules import FROM_JAX, compiled, function

X = np.ones((2, 2), np.float32)
ABSURD_AXIS = """%r = stablehlo.convolution(%a, %a) dim_numbers = [b, 9999999999, f]x[i, o]->[b, f],
    window = {} {batch_group_count = 1 : i64, feature_group_count = 1 : i64} : ($a, $a) -> $a"""


def module(body, more=""):
    return function(body, [X], [X]) + more


def test_all_refusals_come_at_once():
    body = """%0 = stablehlo.cholesky %a : $a
        %1 = stablehlo.cholesky %0 : $a
        %2 = stablehlo.exponential %1 {result_accuracy = #stablehlo.result_accuracy<
            mode = #stablehlo.result_accuracy_mode<HIGHEST>>} : $a
        %3 = stablehlo.custom_call @lapack(%2) : ($a) -> $a
        %4 = "onnx.Relu"(%3) : ($a) -> $a
        %5 = stablehlo.convert %4 : ($a) -> tensor<2x2xcomplex<f32>>
        %r = stablehlo.dot_general %4, %4, contracting_dims = [1] x [0], algorithm = <
            lhs_precision_type = bf16, rhs_precision_type = bf16, accumulation_type = f32,
            lhs_component_count = 1, rhs_component_count = 1, num_primitive_operations = 1,
            allow_imprecise_accumulation = false> : ($a, $a) -> $a"""
    with pytest.raises(UnsupportedError, match="in line 2") as raised:
        compiled(module(body))
    assert {each.schema: each.count for each in raised.value.refusals} == {
        "stablehlo::cholesky": 2,
        "stablehlo::exponential": 1,
        "custom_call::lapack": 1,
        "onnx.Relu": 1,
        "stablehlo::convert": 1,
        "stablehlo::dot_general": 1,
    }


def chain(length, calls):
    """Return a module whose functions each call the next."""
    call = "%r = call @f{}(%a) : ($a) -> $a\n"
    bodies = ["".join(call.replace("%r", f"%x{k}") for k in range(calls - 1)) + call] * length
    bodies.append("%r = stablehlo.abs %a : $a")
    functions = [
        module(body.replace("{}", str(n + 1))).replace("@main", f"@f{n}" if n else "@main")
        for n, body in enumerate(bodies)
    ]
    return "\n".join(functions)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (module("%r = call @main(%a) : ($a) -> $a"), "calls itself"),
        (chain(limits.NESTING + 1, 1), "nesting"),
        (chain(20, 2), "operations"),
        ("module {" * 100_000, "brackets"),
        (f"func.func @main(%a: tensor<{'1x' * 33}f32>) {{ return }}", "rank 33"),
        ("func.func @main(%a: tensor<9999999x9999999xf32>) { return }", "bytes"),
        ("func.func @main(%a: !stablehlo.token) { return }", "token"),
        ("func.func @main(%a: tensor<*xf32>) { return }", "not supported"),
    ],
    ids=lambda value: value[:12],
)
def test_limits(content, reason):
    with pytest.raises(UnsupportedError, match=reason):
        compiled(content)


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        ("// nothing", "no @main"),
        (r'func.func @"\FF"() { return }', "damaged"),
        (b"\xff\x00\x01", "not a valid"),
        ((FROM_JAX / "trigonometry.mlir").read_bytes()[:400], "not a valid"),
        (module("%r = stablehlo.reshape %a : (tensor<4xf32>) -> $a"), "not a valid"),
        (module("%r = stablehlo.constant dense_resource<__elided__> : $a"), "0 bytes"),
        (module('%r = "chlo.top_k"(%a) {k = "two"} : ($a) -> $a'), "top_k"),
        (module("%r = stablehlo.custom_call @Sharding(%a, %a) : ($a, $a) -> $a"), "states"),
        (function("%r = chlo.erf %a : $a -> $r", [X], [X[:1]]), "states"),
        ("", "an empty file"),
        (module(ABSURD_AXIS), "reader failed"),
    ],
    ids=range(11),
)
def test_invalid_files(content, reason, capfd):
    with pytest.raises(ModelError, match=reason):
        compiled(content)
    assert not capfd.readouterr().err


@pytest.mark.parametrize("name", ["in_proportion", "trigonometry"])
def test_damaged_bytes_never_end_the_process(name, tmp_path):
    content, crashes = (FROM_JAX / f"{name}.mlir").read_bytes(), 0
    for seed in range(20):
        random, damaged = Random(seed), bytearray(content)
        damaged[random.randrange(4, len(content))] = random.randrange(256)
        (path := tmp_path / "damaged.mlirbc").write_bytes(damaged)
        try:
            open_source(path)
        except (ModelError, UnsupportedError) as error:
            crashes += "reader failed" in str(error)
    assert crashes
