import pytest
import torch

import strop
from tests.frontends.pytorch import cases


@pytest.mark.parametrize("name", [name for name in vars(cases) if name.startswith("case_")])
def test_case(name):
    module, inputs = getattr(cases, name)()
    fast = strop.compile(module, inputs, fallback=False)
    ours, theirs = ([x.clone() for x in inputs] for _ in range(2))
    torch.testing.assert_close((fast(*ours), ours), (module(*theirs), theirs), equal_nan=True)
