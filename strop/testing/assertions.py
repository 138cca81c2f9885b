"""Test a converter: compile a small model and compare it with its framework."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from strop import api
from strop.frontends import is_onnx, is_stablehlo
from strop.jit.examples import split_examples
from strop.mhlo_builder.core import dtypes
from strop.runtime.gpu.driver import is_present
from strop.support.filetypes import FileType, identify

from .differences import TOLERANCES, feeds, leaves
from .emulator import emulate


def assert_converts(
    source: Any,
    inputs: Any,
    *,
    expected: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
    gradients: bool | Callable[..., Any] = False,
    **options: Any,
) -> Any:
    """Assert that the source compiles whole and gives the expected values, types and shapes.

    A plain `nn.Module` or function is traced first. Without `expected`, the answer is PyTorch's, or
    that of ONNX's reference evaluator. The options go to `strop.compile`, whose result is returned.
    For a GPU that this machine lacks, the kernels are emulated.

    PyTorch's models get copies of the inputs. Without `expected`, what they do to those must agree.
    With `gradients`, those of a PyTorch model's float inputs and parameters must agree too: with
    its own, or with those of the function that is given.
    """
    given = split_examples(inputs)
    if gradients and is_onnx(source):
        raise ValueError("ONNX has no gradients to compare with: test strop.vjp's result instead")
    afterwards: Any = deepcopy(given)
    if is_stablehlo(source):
        if expected is None or gradients:
            raise ValueError("StableHLO has no reference: give `expected`, and no `gradients`")
    elif is_onnx(source):
        if expected is None:
            expected = _onnx_answer(source, *deepcopy(given))
    else:
        given = deepcopy(given)
        source, expected, afterwards = _traced(source, given, expected)
    model = _compiled(source, given, options)
    _assert_all_same(model(*given[0], **given[1]), expected, rtol, atol, "output")
    if afterwards is not None:
        _assert_all_same(given, afterwards, rtol, atol, "afterwards, input")
    if gradients:
        from .gradients import torch_gradients

        given = split_examples(inputs)
        trainable = _compiled(source, None, options | {"trainable": True})
        reference = gradients if callable(gradients) else trainable._capture.original
        actual, desired = (torch_gradients(m, *given) for m in (trainable, reference))
        _assert_all_same(actual, desired, rtol, atol, "gradient")
    return model


def _compiled(source: Any, given: Any, options: Mapping[str, Any]) -> Any:
    model = api.compile(source, given and (given[1] or given[0]), **{"fallback": False, **options})
    gpu = model._machine.target.gpu
    return model if gpu is None or is_present(gpu.kind, gpu.cpu) else emulate(model)


def _onnx_answer(source: Any, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
    import onnx.reference

    model = source if isinstance(source, onnx.ModelProto) else onnx.load(source)
    return onnx.reference.ReferenceEvaluator(model).run(None, feeds(model, arguments, keywords))


def _traced(source: Any, given: Any, expected: Any) -> tuple[Any, Any, Any]:
    """Return the source as a graph, the expected answer, and the inputs as PyTorch leaves them."""
    import torch

    if isinstance(source, str | os.PathLike):
        is_program = identify(source) is FileType.EXPORTED_PROGRAM
        with open(source, "rb") as file:
            source = (torch.export.load if is_program else torch.jit.load)(file)
    is_exported, afterwards = isinstance(source, torch.export.ExportedProgram), None
    with torch.no_grad():
        if expected is None:
            arguments, keywords = afterwards = deepcopy(given)
            expected = (source.module() if is_exported else source)(*arguments, **keywords)
        if not (
            is_exported or isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction)
        ):
            arguments, keywords = deepcopy(given)
            examples: Any = (
                {"example_kwarg_inputs": dict(keywords)}
                if keywords
                else {"example_inputs": arguments}
            )
            source = torch.jit.trace(source, **examples, check_trace=False, strict=False)
    return source, expected, afterwards


def _assert_all_same(
    actual: Any, desired: Any, rtol: float | None, atol: float | None, what: str
) -> None:
    got, wanted = list(leaves(actual)), list(leaves(desired))
    if len(got) != len(wanted):
        raise AssertionError(f"got {len(got)} {what}s, expected {len(wanted)}")
    _assert_same_keys(actual, desired, what)
    for number, (x, y) in enumerate(zip(got, wanted, strict=True)):
        _assert_same(x, y, rtol, atol, f"{what} {number}")


def _assert_same_keys(actual: Any, desired: Any, what: str) -> None:
    """Leaves are compared in order, so the keys must be too."""
    if isinstance(actual, Mapping) and isinstance(desired, Mapping):
        if list(actual) != list(desired):
            raise AssertionError(f"{what} has the keys {list(actual)}, expected {list(desired)}")
        actual, desired = list(actual.values()), list(desired.values())
    if isinstance(actual, list | tuple) and isinstance(desired, list | tuple):
        for x, y in zip(actual, desired, strict=False):
            _assert_same_keys(x, y, what)


def _assert_same(
    actual: np.ndarray, desired: np.ndarray, rtol: float | None, atol: float | None, what: str
) -> None:
    got, wanted = (f"{x.dtype}{list(x.shape)}" for x in (actual, desired))
    if got != wanted:
        raise AssertionError(f"{what} is {got}, expected {wanted}")
    if actual.dtype in dtypes.NARROW:  # numpy does not know their NaNs
        actual, desired = actual.astype(np.float64), desired.astype(np.float64)
        np.testing.assert_allclose(actual, desired, rtol or 0, atol or 0, err_msg=what)
        return
    if actual.dtype not in TOLERANCES and rtol is None and atol is None:
        np.testing.assert_array_equal(actual, desired, err_msg=what)
        return
    relative, absolute = TOLERANCES.get(actual.dtype, (0, 0))
    np.testing.assert_allclose(
        actual.astype(np.float64),
        desired.astype(np.float64),
        relative if rtol is None else rtol,
        absolute if atol is None else atol,
        err_msg=what,
    )
