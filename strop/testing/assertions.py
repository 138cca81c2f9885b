"""Test a converter: compile a small model and compare it with its framework."""

import os
from collections.abc import Iterator, Mapping
from copy import deepcopy
from typing import Any

import numpy as np

from strop import api
from strop.errors import DeviceError
from strop.frontends import is_onnx
from strop.mhlo_builder import dtypes
from strop.runtime.gpu.driver import real_device

from .emulator import emulate

_TOLERANCES = {  # relative and absolute
    dtypes.bfloat16: (2e-2, 1e-2),
    dtypes.float16: (2e-3, 1e-3),
    dtypes.float32: (1e-4, 1e-5),
    dtypes.float64: (1e-7, 1e-9),
}


def assert_converts(
    source: Any,
    inputs: Any,
    *,
    expected: Any = None,
    rtol: float | None = None,
    atol: float | None = None,
    **options: Any,
) -> Any:
    """Assert that the source compiles whole and gives the expected values, types and shapes.

    A plain `nn.Module` or function is traced first. Without `expected`, the answer is PyTorch's, or
    that of ONNX's reference evaluator. The options go to `strop.compile`, whose result is returned.
    For a GPU that this machine lacks, the kernels are emulated.
    """
    arguments, keywords = api.split_examples(inputs)
    if is_onnx(source):
        if expected is None:
            expected = _onnx_answer(source, arguments, keywords)
    else:
        source, expected = _traced(source, arguments, keywords, expected)
    model = api.compile(source, inputs, **{"fallback": False, **options})
    if (target := options.get("target", "cpu")) != "cpu" and not _has_device(
        target, options.get("arch")
    ):
        model = emulate(model)
    got, wanted = list(_leaves(model(*arguments, **keywords))), list(_leaves(expected))
    assert len(got) == len(wanted), f"got {len(got)} outputs, expected {len(wanted)}"
    for number, (actual, desired) in enumerate(zip(got, wanted, strict=True)):
        _assert_same(actual, desired, rtol, atol, f"output {number}")
    return model


def _has_device(target: str, arch: str | None) -> bool:
    try:
        return arch in (real_device(target, None).arch, None)
    except DeviceError:
        return False


def _onnx_answer(source: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any]) -> Any:
    import onnx.reference

    model = source if isinstance(source, onnx.ModelProto) else onnx.load(source)
    weights = {tensor.name for tensor in model.graph.initializer}
    names = [info.name for info in model.graph.input if info.name not in weights]
    feeds = {**dict(zip(names, arguments, strict=False)), **keywords}
    return onnx.reference.ReferenceEvaluator(model).run(None, feeds)


def _traced(
    source: Any, arguments: tuple[Any, ...], keywords: Mapping[str, Any], expected: Any
) -> tuple[Any, Any]:
    """Return the source as TorchScript, and the expected answer."""
    import torch

    if isinstance(source, str | os.PathLike):
        source = torch.jit.load(source)
    with torch.no_grad():
        if expected is None:
            expected = source(*deepcopy(arguments), **deepcopy(dict(keywords)))
        if not isinstance(source, torch.jit.ScriptModule | torch.jit.ScriptFunction):
            examples = (
                {"example_kwarg_inputs": dict(keywords)}
                if keywords
                else {"example_inputs": arguments}
            )
            source = torch.jit.trace(source, **deepcopy(examples), check_trace=False, strict=False)
    return source, expected


def _leaves(value: Any) -> Iterator[np.ndarray]:
    if isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    elif hasattr(value, "detach"):
        from strop.frontends.pytorch.arrays import to_array

        yield to_array(value)
    else:
        yield np.asarray(value)


def _assert_same(
    actual: np.ndarray, desired: np.ndarray, rtol: float | None, atol: float | None, what: str
) -> None:
    got, wanted = (f"{x.dtype}{list(x.shape)}" for x in (actual, desired))
    assert got == wanted, f"{what} is {got}, expected {wanted}"
    if actual.dtype in dtypes.NARROW:  # numpy does not know their NaNs
        actual, desired = actual.astype(np.float64), desired.astype(np.float64)
        np.testing.assert_allclose(actual, desired, rtol or 0, atol or 0, err_msg=what)
        return
    if actual.dtype not in _TOLERANCES and rtol is None and atol is None:
        np.testing.assert_array_equal(actual, desired, err_msg=what)
        return
    relative, absolute = _TOLERANCES.get(actual.dtype, (0, 0))
    np.testing.assert_allclose(
        actual.astype(np.float64),
        desired.astype(np.float64),
        relative if rtol is None else rtol,
        absolute if atol is None else atol,
        err_msg=what,
    )
