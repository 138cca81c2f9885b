import pytest
import torch

import strop
from tests.building import gpu_options
from tests.vendor_tools import assert_accepted


@pytest.mark.parametrize("arch", ["sm_80", "sm_86", "sm_89", "sm_90", "gfx90a", "gfx942"])
def test_every_instruction_and_function_assembles_without_a_vendors_library(arch, tmp_path):
    def function(x, ids):
        products = [
            x.to(dtype) @ x.T.to(dtype) for dtype in (torch.half, torch.bfloat16, torch.long)
        ]
        functions = [
            y.sin() + y.erf() + y.exp().log() + y**y + y.atan2(y + 1) + y % 3
            for y in (x, x.double())
        ]
        serial = [x.cumsum(0), x.cumsum(1), x.sort().indices, x.index_add(0, ids, x[:2]), x[x > 0]]
        others = [x[ids].softmax(1).round(), x.argmax(1), ids // ids.sum()]
        return *products, *functions, *serial, *others

    inputs = torch.randn(70, 2000), torch.tensor([3, 1])
    fast = strop.compile(torch.jit.trace(function, inputs), inputs, **gpu_options(arch))
    assert_accepted(fast, tmp_path)
    dialect = "nvvm." if arch.startswith("sm_") else "rocdl."
    assert "gpu.barrier" in fast.ir("kernels") and dialect in fast.ir("llvm")
