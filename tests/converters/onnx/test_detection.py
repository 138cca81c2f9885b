import numpy as np
import pytest

import strop
from tests.onnx_models import check, check_calls, one_node, randn

X = randn(2, 3, 9, 11)
REGIONS = np.float32(
    [[0, 0, 20, 16], [3.3, 5, 9, 6.1], [-9, -7, 5, 30], [4, 4, 4, 4], [40, 1, 50, 9]]
)
IMAGES = np.int64([1, 0, 1, 0, 0])


@pytest.mark.parametrize(
    "options",
    [{}, {"mode": "max"}, {"sampling_ratio": 2}, {"opset": 10, "mode": "max", "sampling_ratio": 1}],
)
def test_roi_align(options):
    shape = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5}
    fast = check("RoiAlign", X, REGIONS, IMAGES, free=True, **shape, **options)
    assert fast(X, REGIONS[:0], IMAGES[:0]).shape == (0, 3, 2, 3)
    with pytest.raises(strop.InputError, match="index 2"):
        fast(X, REGIONS, IMAGES + 1)


def test_max_roi_pool():
    regions = np.float32(np.column_stack([IMAGES, REGIONS]))
    check("MaxRoiPool", X, regions, pooled_shape=[2, 3], spatial_scale=0.5, free=True)


def detections(count):
    """Return boxes that overlap often, and scores with ties."""
    return abs(randn(2, count, 4)), randn(2, 3, count).round(1)


@pytest.mark.parametrize("centered", [0, 1])
def test_non_max_suppression(centered):
    def arguments(count, limit, overlap, least):
        return *detections(count), np.int64([limit]), np.float32([overlap]), np.float32([least])

    first = arguments(60, 5, 0.2, 0)
    model, _ = one_node("NonMaxSuppression", *first, center_point_box=centered, free=True)
    fast = check("NonMaxSuppression", *first, center_point_box=centered, free=True)
    others = [(300, 2**63 - 1, 0.5, -1), (9, 0, 0.5, 0), (9, 3, 0.5, 99), (0, 3, 0.5, 0)]
    check_calls(fast, model, *(arguments(*other) for other in others))
    with pytest.raises(strop.InputError, match="iou_threshold"):
        fast(*arguments(9, 3, 1.5, 0))


def test_non_max_suppression_without_its_options():
    check("NonMaxSuppression", *detections(8), 4)
    check("NonMaxSuppression", *detections(8))
