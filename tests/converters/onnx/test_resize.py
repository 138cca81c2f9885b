import numpy as np
import pytest
from onnx import TensorProto, helper, numpy_helper

import strop
from strop.testing import assert_converts

X = np.random.default_rng(0).standard_normal((1, 2, 4, 6), np.float32)


def resize(scales=None, sizes=None, **attributes):
    given = np.array(scales, np.float32) if sizes is None else np.array(sizes, np.int64)
    inputs = ["x", "", "given"] if sizes is None else ["x", "", "", "given"]
    graph = helper.make_graph(
        [helper.make_node("Resize", inputs, ["y"], **attributes)],
        "resize",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, 2, "height", "width"])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, [None] * 4)],
        [numpy_helper.from_array(given, "given")],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 19)])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize(
    "transformation", ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
)
def test_modes(mode, transformation):
    model = resize(sizes=[1, 2, 7, 4], mode=mode, coordinate_transformation_mode=transformation)
    assert_converts(model, (X,))


@pytest.mark.parametrize("rounding", ["floor", "ceil", "round_prefer_floor", "round_prefer_ceil"])
def test_roundings(rounding):
    options = {"nearest_mode": rounding, "coordinate_transformation_mode": "asymmetric"}
    assert_converts(resize([2, 0.75], axes=[-1, 2], **options), (X,))


def test_a_fractional_scale_sets_the_positions():
    assert_converts(resize([1, 1, 1.7, 0.6], mode="cubic", cubic_coeff_a=-0.5), (X,))


@pytest.mark.parametrize(
    "attributes",
    [
        {"antialias": 1},
        {"exclude_outside": 1},
        {"keep_aspect_ratio_policy": "not_larger"},
        {"coordinate_transformation_mode": "tf_crop_and_resize"},
    ],
)
def test_refusals(attributes):
    with pytest.raises(strop.UnsupportedError):
        strop.compile(resize(sizes=[1, 2, 3, 3], mode="cubic", **attributes), (X,))
