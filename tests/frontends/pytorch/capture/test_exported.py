"""Programs that the user has exported, and their files."""

import pytest
import torch
from torch import nn
from torch.export import Dim
from torch.testing import assert_close

import strop


class Model(nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = nn.Linear(3, 2)
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x, pair, *, mode):
        self.total += self.linear(x).sum(0)
        pair[0].add_(1)
        return {"y": self.total * pair[0] if mode == "mul" else x, "n": x.shape[0]}


def call(rows, **changes):
    x = torch.arange(rows * 3.0).reshape(rows, 3)
    return {"x": x, "pair": (torch.ones(2), 7), "mode": "mul", **changes}


def exported(model):
    x, pair, mode = call(4).values()
    shapes = {"x": {0: Dim("rows", max=8)}, "pair": (None, None), "mode": None}
    return torch.export.export(model, (x, pair), {"mode": mode}, dynamic_shapes=shapes)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["program", "decomposed", "file"])
def test_state_inputs_and_constraints(form, tmp_path):
    model, twin = Model(), Model()
    twin.load_state_dict(model.state_dict())
    source = exported(model).run_decompositions() if form == "decomposed" else exported(model)
    if form == "file":
        torch.export.save(source, source := tmp_path / "model.pt2")
    fast = strop.compile(source, fallback=False)
    for rows in (3, 1, 8):
        ours, theirs = call(rows), call(rows)
        assert_close((fast(**ours), ours["pair"]), (twin(**theirs), theirs["pair"]))
    assert_close(fast.total, twin.total)
    assert fast.report.compilations == 1
    for wrong, message in [
        (call(9), "constraints.*<= 8"),
        (call(2, mode="add"), "exported as 'mul'"),
        (call(2, pair=(torch.ones(2), 8)), "exported as 7"),
        (call(2, pair=torch.ones(2)), "not nested"),
        (call(2, x=torch.ones(2, 4)), r"must have shape \[\?, 3\]"),
        (call(2, x=torch.ones(2, 3).double()), "tensor of torch.float32"),
        (call(2, more=1), "takes"),
    ]:
        with pytest.raises(strop.InputError, match=message):
            fast(**wrong)


class Branching(nn.Module):
    def forward(self, x, y):
        return x + 1 if x.shape[0] > y.shape[0] else y


@pytest.mark.parametrize("is_saved", [False, True])
def test_a_branch_on_sizes_is_a_constraint(is_saved, tmp_path):
    inputs = torch.ones(5), torch.ones(3)
    source = torch.export.export(Branching(), inputs, dynamic_shapes=[{0: Dim.AUTO}] * 2)
    if is_saved:
        torch.export.save(source, source := tmp_path / "model.pt2")
    fast = strop.compile(source, inputs)
    assert_close(fast(torch.zeros(9), torch.ones(2)), torch.ones(9))
    with pytest.raises(strop.InputError, match="constraint"):
        fast(*inputs[::-1])


def test_a_broken_file(tmp_path):
    (path := tmp_path / "model.pt2").write_bytes(b"no archive")
    with pytest.raises(strop.ModelError, match="as an exported program"):
        strop.compile(path)


def test_a_node_gives_its_key():
    graph = torch.export.export(nn.ReLU(), (torch.ones(1),)).graph
    assert strop.node_schema_str(list(graph.nodes)[1]) == "aten::relu(Tensor self) -> Tensor"
