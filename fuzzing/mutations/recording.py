"""A pytest plug-in that takes the ONNX models that tests check, in place of compiling them."""

import pickle
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
import onnx
import pytest

import strop.api
import strop.testing

_recorded: list[tuple[bytes, list[Any]]] = []


def _record(source: Any, inputs: Any, **options: Any) -> Any:
    arguments = list(inputs) if isinstance(inputs, tuple) else [inputs]
    if isinstance(source, onnx.ModelProto) and all(
        isinstance(x, np.ndarray | np.generic | list | None) for x in arguments
    ):
        _recorded.append((source.SerializeToString(), arguments))
    return MagicMock()


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--record", type=Path, help="where to pickle the models and their arguments")


def pytest_configure() -> None:
    strop.testing.assert_converts = _record
    strop.api.compile = MagicMock()


def pytest_sessionfinish(session: pytest.Session) -> None:
    session.config.option.record.write_bytes(pickle.dumps(_recorded))
