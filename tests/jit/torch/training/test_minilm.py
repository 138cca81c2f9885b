import pytest
import torch
import torch.nn.functional as F

import strop
from benchmarks.training import Classifier
from benchmarks.workloads import WORKLOADS


def losses(model):
    optimizer, found = torch.optim.AdamW(model.parameters(), 1e-4), []
    for batch in [4, 2, 1, 3] * 5:
        optimizer.zero_grad()
        logits = model(*WORKLOADS["minilm"].inputs(batch=batch, sequence=24))
        found.append(F.cross_entropy(logits, torch.arange(batch) % 4))
        found[-1].backward()
        optimizer.step()
    return torch.stack(found)


@pytest.mark.slow
def test_twenty_steps_follow_eager():
    fast = strop.compile(Classifier(), dynamic=[{0: "n"}] * 2, trainable=True, fallback=False)
    actual, desired = losses(fast), losses(Classifier())
    torch.testing.assert_close(actual, desired, atol=1e-3, rtol=0)
    assert desired[-1] < desired[3] / 2 and fast.report.compilations == 1
