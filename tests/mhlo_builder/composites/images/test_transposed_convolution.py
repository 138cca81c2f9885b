import pytest
import torch

from strop.testing import assert_converts


@pytest.mark.parametrize(
    ("size", "stride", "padding", "extra", "groups"),
    [((3, 4), 2, 1, 1, 1), ((1, 5), (3, 2), 0, (2, 0), 2), ((2, 3), (2, 1), (0, 2), 0, 4)],
)
def test_a_nan_reaches_only_the_positions_under_its_taps(size, stride, padding, extra, groups):
    layer = torch.nn.ConvTranspose2d(4, 12, size, stride, padding, extra, groups)
    x = torch.randn(2, 4, 5, 6)
    x[0, 1, 2, 3] = torch.nan
    assert_converts(layer, (x,), dynamic=[{0: "n", 2: "h", 3: "w"}])
