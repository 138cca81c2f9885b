import torch

from tests.converters.aten.checks import assert_free, scripted


def test_shapes_and_types():
    f = scripted("""
        prims = torch.ops.prims
        spread = prims.broadcast_in_dim(x, [1, x.size(0), 4, x.size(1)], [1, 3])
        moved = prims.transpose(prims.squeeze(prims.view_of(spread), [0]), [2, 0, 1])
        regrouped = prims.collapse(prims.split_dim(moved, 2, 2), 1, 2)
        steps = prims.iota(2, start=1, step=3, dtype=x.dtype, device=x.device, requires_grad=False)
        return prims.convert_element_type(regrouped, torch.float64) * steps
    """)
    assert_free(f, (torch.randint(9, (3, 5)),), (torch.randint(9, (6, 2)),))
