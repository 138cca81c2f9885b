"""Compare one of ONNX Runtime's own operators with ONNX Runtime."""

import numpy as np
from onnx import helper

from strop.testing import assert_converts
from tests.onnx_models import one_node, runtime_answer


def node(op, *inputs, **options):
    """Like `one_node`, in the domain com.microsoft."""
    model, arguments = one_node(op, *inputs, **options)
    model.graph.node[0].domain = "com.microsoft"
    model.opset_import.append(helper.make_opsetid("com.microsoft", 1))
    return model, arguments


def check(op, *inputs, expected=None, atol=None, **options):
    model, arguments = node(op, *inputs, **options)
    if expected is None:
        expected = runtime_answer(model, *arguments)
    return assert_converts(model, arguments, expected=expected, atol=atol)


def answer(op, *inputs, **options):
    model, arguments = node(op, *inputs, **options)
    return runtime_answer(model, *arguments)


def draws(seed=0):
    """Return a function that gives other normal numbers at each call."""
    random = np.random.default_rng(seed)
    return lambda *shape: random.standard_normal(shape, np.float32)
