"""Every float that MLIR prints must reach machine code with the same bits."""

import llvmlite.binding as llvm
import numpy as np
import pytest

from strop.lowering.llvm.bridge import downgrade
from strop.mhlo_builder.stablehlo.mlir import ir, new_context, to_llvm_ir
from strop.support.processor import native_llvm


def patterns(width):
    if width == 16:
        return np.arange(2**16, dtype=np.uint16)
    floats = np.array([0.0, -0.0, 0.1, 1e-40, 1e30, np.inf, -np.inf, np.nan], f"f{width // 8}")
    special = floats.view(f"u{width // 8}")
    random = np.random.default_rng(0).integers(0, 2**width, 20_000, special.dtype)
    return np.concatenate([special, special + 1, random])


@pytest.mark.parametrize("name", ["f16", "bf16", "f32", "f64"])
def test_literals_keep_their_bits(name):
    data = patterns(int(name[-2:]))
    source = f"""llvm.mlir.global constant @table(dense<"0x{data.tobytes().hex()}">
        : tensor<{data.size}x{name}>) : !llvm.array<{data.size} x {name}>"""
    module = ir.Module.parse(source, new_context())
    text = downgrade(to_llvm_ir(module.operation))
    native_llvm()
    machine = llvm.Target.from_default_triple().create_target_machine()
    assert data.tobytes() in machine.emit_object(llvm.parse_assembly(text))


def test_names_and_strings_are_left_alone():
    text = 'call float @llvm.float.1.5(float %1.0) ; "float 1.5"'
    assert downgrade(text) == text


def test_an_operation_that_was_not_lowered_raises():
    source = "llvm.func @f() { %0 = arith.constant 1 : i64  llvm.return }"
    module = ir.Module.parse(source, new_context())
    with pytest.raises(AssertionError, match="not lowered"):
        to_llvm_ir(module.operation)
