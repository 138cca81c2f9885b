"""Where the inputs of a command come from."""

import ml_dtypes
import numpy as np
import pytest
import torch

from tests.cli.commands import agrees, outputs, save_onnx


def test_an_exported_program_brings_its_inputs(run):
    shapes = [{0: torch.export.Dim("batch", min=3)}]
    program = torch.export.export(torch.nn.Linear(2, 3), (torch.ones(4, 2),), dynamic_shapes=shapes)
    torch.export.save(program, "linear.pt2")
    code, printed = run("inspect linear.pt2")
    assert code == 0 and "float32[?, 2]" in printed and "Nothing is missing" in printed
    assert agrees(run("bench linear.pt2")[1])
    assert "constraints" in run("bench linear.pt2 -i input=2x2")[1]
    assert "needs the inputs ['input']" in run("run linear.pt2")[1]
    np.savez("x.npz", np.ones((5, 2), np.float32))
    assert outputs(run, "linear.pt2", "x.npz")["output"].shape == (5, 3)


@pytest.mark.parametrize("dtype", [np.float32, ml_dtypes.bfloat16])
def test_types_that_npz_lacks_are_widened(run, dtype):
    save_onnx("narrow.onnx", "narrow (bfloat16[2] x) => (bfloat16[2] y) { y = Neg(x) }")
    np.savez("x.npz", x=np.array([1.5, 2], dtype))
    y = outputs(run, "narrow.onnx", "x.npz")["y"]
    np.testing.assert_array_equal(y, np.float32([-1.5, -2]), strict=True)


@pytest.mark.parametrize(
    ("name", "values"), [("int4", np.int8([7, 9])), ("float8e4m3fn", np.float32([1, 999]))]
)
def test_a_value_that_a_narrow_input_cannot_hold_is_refused(run, name, values):
    save_onnx("narrow.onnx", f"narrow ({name}[2] x) => (y) {{ y = Cast<to = 1>(x) }}")
    np.savez("x.npz", x=values)
    code, printed = run("run narrow.onnx x.npz")
    assert code == 1 and f"cannot hold {values[1]}" in printed
