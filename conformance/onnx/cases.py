"""The node cases, which onnx takes long to generate and are therefore kept under build/."""

import pickle
import re
import warnings
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np
import onnx

from ..cache import cached


@dataclass(frozen=True)
class Case:
    model: bytes
    original: bytes  # the model of one node, where `model` is that node's function body
    data: bytes  # pickled pairs of inputs and outputs, which only the worker needs
    rtol: float
    atol: float


def load_cases() -> dict[str, Case]:
    return cached(f"onnx-{onnx.__version__}-{ml_dtypes.__version__}-cases", _generate)


def _generate() -> dict[str, Case]:
    from onnx.backend.test.loader import load_model_tests

    with warnings.catch_warnings(action="ignore"):
        tests: list[Any] = load_model_tests(kind="node")
    models = {test.name: test.model.SerializeToString() for test in tests}
    return {
        test.name.removeprefix("test_"): Case(
            models[test.name],
            models.get(re.sub(r"_expanded(_ver\d+)?$", "", test.name), models[test.name]),
            pickle.dumps([(_plain(inputs), _plain(outputs)) for inputs, outputs in test.data_sets]),
            test.rtol,
            test.atol,
        )
        for test in sorted(tests, key=lambda test: test.name)
    }


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return None if value is None else np.asarray(value)
