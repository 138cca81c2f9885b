"""Small ONNX models for tests, and onnxruntime's answers for them."""

import numpy as np
import onnx
import onnxruntime
from onnx import helper, numpy_helper

from strop.testing import assert_converts

SPECIAL = np.float32([np.nan, -np.inf, -200, -2.5, -0.5, -0.0, 0, 1e-6, 0.5, 1.5, 3, 200, np.inf])


def randn(*shape, dtype=np.float32):
    """Return normal numbers that depend only on the shape."""
    return np.asarray(np.random.default_rng([*shape, len(shape)]).standard_normal(shape), dtype)


def parse(text, opset=21, **weights):
    """Return the model for a graph in ONNX's text form, from its signature on."""
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}]> test {text}')
    model.graph.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in weights.items()
    )
    return model


def one_node(op, *inputs, opset=21, outputs=1, free=False, **attributes):
    """Return a model and its arguments.

    Arrays become inputs, whose axes are `free` or fixed. Anything else becomes a weight, but None.
    """
    names = ["" if x is None else f"x{number}" for number, x in enumerate(inputs)]
    given = {name: x for name, x in zip(names, inputs, strict=True) if name}
    feeds = {name: x for name, x in given.items() if isinstance(x, np.ndarray)}
    results = [f"y{number}" for number in range(outputs)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, **attributes)],
        op,
        [
            helper.make_tensor_value_info(
                name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim if free else x.shape
            )
            for name, x in feeds.items()
        ],
        [helper.make_empty_tensor_value_info(name) for name in results],
        [_weight(name, x) for name, x in given.items() if name not in feeds],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return model, tuple(feeds.values())


def _weight(name, value):
    is_empty = isinstance(value, list) and not value
    return numpy_helper.from_array(np.asarray(value, np.int64 if is_empty else None), name)


def runtime_answer(model, *arguments):
    """Return onnxruntime's outputs, for a model or a path."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    session = onnxruntime.InferenceSession(source, options)
    return session.run(
        None, {i.name: x for i, x in zip(session.get_inputs(), arguments, strict=True)}
    )


def check(op, *inputs, expected=None, **options):
    """Assert that one node gives the expected answer, by default onnxruntime's."""
    model, arguments = one_node(op, *inputs, **options)
    if expected is None:
        expected = runtime_answer(model, *arguments)
    return assert_converts(model, arguments, expected=expected)


def check_calls(fast, model, *calls):
    """Assert that a compiled model agrees with onnxruntime on each tuple of arguments."""
    for arguments in calls:
        got = fast(*arguments)
        wanted = runtime_answer(model, *arguments)
        for actual, desired in zip(got if len(wanted) > 1 else [got], wanted, strict=True):
            np.testing.assert_allclose(actual, desired, rtol=1e-4, atol=1e-5, strict=True)
