"""Small ONNX models on which compilers tend to go wrong.

Each case returns a model, its inputs, and the outputs that the specification gives, in plain numpy.
"""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from strop.testing import assert_converts

INT64_MAX = 2**63 - 1
INT64_MIN = -(2**63)


def _randn(seed, *shape):
    return np.random.RandomState(seed).standard_normal(shape).astype(np.float32)


def _f32(values):
    return np.array(values, np.float32)


def _i64(values):
    return np.array(values, np.int64)


def _node(op, inputs, outputs, **attributes):
    outputs = [outputs] if isinstance(outputs, str) else outputs
    return helper.make_node(op, inputs, outputs, **attributes)


def _graph(name, nodes, inputs, outputs, constants=None):
    """inputs and outputs map names to arrays, which give the type and shape."""

    def infos(arrays):
        return [
            helper.make_tensor_value_info(k, helper.np_dtype_to_tensor_dtype(v.dtype), v.shape)
            for k, v in arrays.items()
        ]

    tensors = [numpy_helper.from_array(v, k) for k, v in (constants or {}).items()]
    return helper.make_graph(nodes, name, infos(inputs), infos(outputs), tensors)


def _case(opset, nodes, feeds, expected, constants=None, inputs=None):
    expected = {k: np.array(v, order="C") for k, v in expected.items()}
    graph = _graph("case", nodes, inputs or feeds, expected, constants)
    opsets = [helper.make_opsetid("", opset)]
    model = helper.make_model(
        graph, opset_imports=opsets, ir_version=helper.find_min_ir_version_for(opsets)
    )
    onnx.checker.check_model(model, full_check=True)
    return model, feeds, list(expected.values())


def case_softmax_before_opset_13():
    """Before opset 13 Softmax spans all the axes from `axis` on, which defaults to 1."""
    x = _randn(0, 2, 3, 2, 4)
    e = np.exp(x)
    nodes = [_node("Softmax", ["x"], "soft"), _node("LogSoftmax", ["x"], "log", axis=2)]
    expected = {
        "soft": e / e.sum((1, 2, 3), keepdims=True),
        "log": x - np.log(e.sum((2, 3), keepdims=True)),
    }
    return _case(11, nodes, {"x": x}, expected)


def case_squeeze_axes_attribute():
    """Before opset 13 Squeeze drops the axes in its attribute, or without one all unit axes."""
    x = _randn(0, 1, 3, 1, 2, 1)
    nodes = [
        _node("Squeeze", ["x"], "some", axes=[-3]),
        _node("Squeeze", ["x"], "all"),
        _node("Unsqueeze", ["all"], "back", axes=[3, 0]),
    ]
    expected = {
        "some": x.reshape(1, 3, 2, 1),
        "all": x.reshape(3, 2),
        "back": x.reshape(1, 3, 2, 1),
    }
    return _case(11, nodes, {"x": x}, expected)


def case_resize_nearest_rounding_modes():
    """Nearest Resize rounds half-pixel positions by `nearest_mode`, and clamps them."""
    x = _randn(0, 1, 1, 3, 6)
    rows = (np.arange(6) + 0.5) / 2 - 0.5  # starts below 0 and ends above the last row
    cols = (np.arange(3) + 0.5) * 2 - 0.5  # every position is an exact tie
    rules = {
        "floor": np.floor,
        "ceil": np.ceil,
        "round_prefer_floor": lambda p: np.ceil(p - 0.5),
        "round_prefer_ceil": lambda p: np.floor(p + 0.5),
    }
    nodes, expected = [], {}
    for mode, rule in rules.items():
        nodes.append(_node("Resize", ["x", "", "scales"], mode, mode="nearest", nearest_mode=mode))
        r, c = rule(rows).clip(0, 2).astype(int), rule(cols).clip(0, 5).astype(int)
        expected[mode] = x[:, :, r][:, :, :, c]
    return _case(13, nodes, {"x": x}, expected, {"scales": _f32([1, 1, 2, 0.5])})


def case_resize_linear_fractional_scale():
    """Linear Resize maps positions by the given scale, not by the ratio of the rounded sizes."""
    x = _randn(0, 1, 1, 2, 5)
    out = np.arange(8)  # floor(5 * 1.75)
    positions = {"half_pixel": (out + 0.5) / 1.75 - 0.5, "asymmetric": out / 1.75}
    nodes, expected = [], {}
    for mode, at in positions.items():
        nodes.append(
            _node(
                "Resize",
                ["x", "", "scales"],
                mode,
                mode="linear",
                coordinate_transformation_mode=mode,
            )
        )
        expected[mode] = _f32([[[np.interp(at, np.arange(5), row) for row in x[0, 0]]]])
    return _case(13, nodes, {"x": x}, expected, {"scales": _f32([1, 1, 1, 1.75])})


def case_reshape_zero_and_allowzero():
    """A 0 in Reshape's shape copies the input's size, a constant's too, unless `allowzero`."""
    x, table, empty = _randn(0, 2, 3, 4), _randn(1, 2, 6, 2), np.zeros((3, 0), np.float32)
    nodes = [
        _node("Reshape", ["x", "keep_first"], "flat"),
        _node("Reshape", ["table", "keep_first"], "flat_table"),
        _node("Add", ["flat", "flat_table"], "total"),
        _node("Reshape", ["x", "keep_second"], "middle"),
        _node("Reshape", ["empty", "literal"], "hollow", allowzero=1),
    ]
    constants = {
        "table": table,
        "keep_first": _i64([0, -1]),
        "keep_second": _i64([-1, 0, 2]),
        "literal": _i64([0, 5]),
    }
    expected = {
        "total": x.reshape(2, 12) + table.reshape(2, 12),
        "middle": x.reshape(4, 3, 2),
        "hollow": empty.reshape(0, 5),
    }
    return _case(14, nodes, {"x": x, "empty": empty}, expected, constants)


def case_slice_negative_steps_and_extremes():
    """Slice walks backwards to just before its end, and clamps the extreme int64 bounds."""
    x = _randn(0, 2, 8)
    slices = {
        "backwards": (6, 1, -2),
        "to_first": (-1, INT64_MIN, -3),
        "from_last": (INT64_MAX, 0, -1),
        "to_last": (1, INT64_MAX, 3),
    }
    nodes, expected, constants = [], {}, {"axes": _i64([-1])}
    for name, (start, end, step) in slices.items():
        names = [name + "_start", name + "_end", name + "_step"]
        constants.update(zip(names, [_i64([start]), _i64([end]), _i64([step])], strict=True))
        nodes.append(_node("Slice", ["x", names[0], names[1], "axes", names[2]], name))
        expected[name] = x[:, start:end:step]
    return _case(13, nodes, {"x": x}, expected, constants)


def case_gather_negative_indices():
    """Negative Gather indices count from the end, and a scalar index removes the axis."""
    x, index = _randn(0, 2, 5, 3), _i64([[-1, 0], [-5, 3]])
    nodes = [
        _node("Gather", ["x", "index"], "picked", axis=1),
        _node("Gather", ["x", "scalar"], "plane", axis=-1),
    ]
    expected = {"picked": x[:, index], "plane": x[:, :, -2]}
    return _case(13, nodes, {"x": x, "index": index}, expected, {"scalar": np.array(-2, np.int32)})


def case_reduce_noop_with_empty_axes():
    """Without axes ReduceSum reduces everything, or with `noop_with_empty_axes` nothing."""
    x = _randn(0, 2, 3)
    nodes = [
        _node("ReduceSum", ["x"], "absent", noop_with_empty_axes=1),
        _node("ReduceSum", ["x", "none"], "empty", noop_with_empty_axes=1, keepdims=0),
        _node("ReduceSum", ["x", "none"], "total"),
    ]
    expected = {"absent": x, "empty": x, "total": x.sum(keepdims=True)}
    return _case(13, nodes, {"x": x}, expected, {"none": _i64([])})


def case_pow_mixed_types():
    """Pow gives the type of its base, and a fractional exponent is not first cast to that type."""
    feeds = {
        "real": _f32([-2.0, -2.0, 0.5, 0.0, -1.5]),
        "whole_exponent": _i64([3, -2, -3, 0, 1]),
        "whole": np.array([4, 16, 7], np.int32),
        "real_exponent": _f32([1.5, 0.5, 2.0]),
    }
    nodes = [
        _node("Pow", ["real", "whole_exponent"], "real_power"),
        _node("Pow", ["whole", "real_exponent"], "whole_power"),
    ]
    expected = {
        "real_power": _f32([-8.0, 0.25, 8.0, 1.0, -1.5]),
        "whole_power": np.array([8, 4, 49], np.int32),
    }
    return _case(15, nodes, feeds, expected)


def case_nested_if_reads_outer_scope():
    """Branches at any depth read the inputs, weights and results of the graphs around them."""
    x, w = _randn(0, 2, 3), _randn(1, 3)

    def branch(name, *nodes):
        return _graph(name, list(nodes), {}, {nodes[-1].output[0]: x})

    inner = _node(
        "If",
        ["no"],
        "inner",
        then_branch=branch("inner_then", _node("Add", ["scaled", "x"], "added")),
        else_branch=branch("inner_else", _node("Sub", ["scaled", "magnitude"], "subtracted")),
    )
    nodes = [
        _node("Abs", ["x"], "magnitude"),  # used only two levels down
        _node(
            "If",
            ["yes"],
            "y",
            then_branch=branch("outer_then", _node("Mul", ["x", "w"], "scaled"), inner),
            else_branch=branch("outer_else", _node("Neg", ["x"], "negated")),
        ),
    ]
    feeds = {"x": x, "yes": np.array(True), "no": np.array(False)}
    return _case(16, nodes, feeds, {"y": x * w - np.abs(x)}, {"w": w})


def case_lstm_bidirectional_sequence_lens():
    """Each direction covers the first `sequence_lens` steps, so the reverse one skips padding."""
    hidden, lengths = 2, np.array([2, 4, 1], np.int32)
    x = _randn(0, 4, 3, 3)
    w, r, b = _randn(1, 2, 8, 3) / 2, _randn(2, 2, 8, 2) / 2, _randn(3, 2, 16) / 2
    last_h, last_c = np.zeros((2, 2, 3, hidden), np.float32)
    for way in range(2):
        for item, length in enumerate(lengths):
            h = c = np.zeros(hidden)
            for step in x[:length, item][:: -1 if way else 1]:
                gates = (w[way] @ step + r[way] @ h + b[way, :8] + b[way, 8:]).reshape(4, hidden)
                i, o, f = 1 / (1 + np.exp(-gates[:3]))
                c = f * c + i * np.tanh(gates[3])
                h = o * np.tanh(c)
            last_h[way, item], last_c[way, item] = h, c
    # Y is left out: the specification does not say what it holds at padded steps.
    node = _node(
        "LSTM",
        ["x", "w", "r", "b", "lengths"],
        ["", "h", "c"],
        direction="bidirectional",
        hidden_size=hidden,
    )
    feeds = {"x": x, "lengths": lengths}
    return _case(14, [node], feeds, {"h": last_h, "c": last_c}, {"w": w, "r": r, "b": b})


def case_odd_tensor_names():
    """Names that differ only in punctuation or case are different tensors."""
    a, b, c, k = (_randn(seed, 3) for seed in range(4))
    nodes = [
        _node("Sub", ["v.2", "v2"], "7"),
        _node("Mul", ["7", "v_2"], "/stage/out:0"),
        _node("Add", ["/stage/out:0", "V2"], "return"),
        _node("Sub", ["return", "v2"], "gr\u00f6\u00dfe (%)"),
    ]
    expected = {"return": (a - b) * c + k, "gr\u00f6\u00dfe (%)": (a - b) * c + k - b}
    return _case(13, nodes, {"v.2": a, "v2": b, "v_2": c}, expected, {"V2": k})


def case_zero_pad_before_pooling():
    """Zeros from an explicit Pad are real values for a following MaxPool or AveragePool."""
    x = -1 - np.abs(_randn(0, 1, 1, 4, 4))
    window = {"kernel_shape": [2, 2], "strides": [2, 2]}
    nodes = [
        _node("Pad", ["x", "pads"], "for_max"),
        _node("MaxPool", ["for_max"], "largest", **window),
        _node("Pad", ["x", "pads"], "for_mean"),
        _node("AveragePool", ["for_mean"], "mean", **window),
    ]
    tiles = np.pad(x, [(0, 0), (0, 0), (1, 1), (1, 1)]).reshape(1, 1, 3, 2, 3, 2)
    expected = {"largest": tiles.max((3, 5)), "mean": tiles.mean((3, 5))}
    return _case(13, nodes, {"x": x}, expected, {"pads": _i64([0, 0, 1, 1, 0, 0, 1, 1])})


def case_split_uneven_num_outputs():
    """An uneven Split by num_outputs makes equal chunks and only the last one smaller."""
    x = _randn(0, 2, 13)
    node = _node("Split", ["x"], ["a", "b", "c", "d"], axis=-1, num_outputs=4)
    return _case(
        18, [node], {"x": x}, {"a": x[:, :4], "b": x[:, 4:8], "c": x[:, 8:12], "d": x[:, 12:]}
    )


def case_expand_broadcasts_both_ways():
    """A 1 or a missing axis in Expand's shape keeps the input's size, and the rank may grow."""
    x = _randn(0, 3, 1)
    shapes = {"ones": _i64([1, 1, 1]), "mixed": _i64([2, 1, 4]), "short": _i64([5])}
    nodes = [_node("Expand", ["x", name], "to_" + name) for name in shapes]
    expected = {
        "to_ones": x.reshape(1, 3, 1),
        "to_mixed": np.broadcast_to(x, (2, 3, 4)),
        "to_short": np.broadcast_to(x, (3, 5)),
    }
    return _case(13, nodes, {"x": x}, expected, shapes)


def case_mod_large_and_negative_integers():
    """Integer Mod is exact, and takes the divisor's sign, or with `fmod` the dividend's."""
    a = _i64([-17, 17, -17, -18, 2**24 + 1, 2**40 + 5, -(2**50) - 1])
    b = _i64([6, -6, -6, 6, 2, 11, 1000])
    nodes = [_node("Mod", ["a", "b"], "floored"), _node("Mod", ["a", "b"], "truncated", fmod=1)]
    return _case(13, nodes, {"a": a, "b": b}, {"floored": np.mod(a, b), "truncated": np.fmod(a, b)})


CASES = {name.removeprefix("case_"): case for name, case in globals().items() if "case_" in name}


@pytest.mark.parametrize("name", CASES)
def test_as_declared(name):
    model, feeds, expected = CASES[name]()
    assert_converts(model, feeds, expected=expected)


@pytest.mark.parametrize("name", CASES)
def test_with_free_sizes(name):
    model, feeds, expected = CASES[name]()
    free = {name: dict.fromkeys(range(x.ndim), "n") for name, x in feeds.items()}
    assert_converts(model, feeds, expected=expected, dynamic=free)


@pytest.mark.parametrize("name", CASES)
def test_on_weights_alone(name):
    """The builder's folding and the preparing program must agree with the kernels."""
    model, feeds, expected = CASES[name]()
    model.graph.initializer.extend(numpy_helper.from_array(x, name) for name, x in feeds.items())
    assert_converts(model, (), expected=expected)
