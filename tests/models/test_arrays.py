"""What models of every kind offer beside their calls."""

import pickle
import pickletools
from collections import namedtuple

import numpy as np
import pytest
import torch

import strop
from strop.jit.variants import Variants
from tests.export.reloading import reloaded
from tests.onnx_models import parse, randn

X, Pair = randn(2), namedtuple("Pair", ["low", "high"])
NEGATION = parse("(float[N] x) => (output) { output = Neg(x) }")


@pytest.mark.parametrize(
    "make",
    [
        lambda: strop.compile(NEGATION),
        lambda: strop.compose(lambda x: -x, (X,)),
        lambda: reloaded(strop.compile(NEGATION)),
    ],
)
def test_run_takes_the_models_names_and_nothing_else(make):
    fast = make()
    fast.output_names.clear()
    assert (fast.input_names, fast.output_names) == (["x"], ["output"])
    np.testing.assert_array_equal(fast.run(["output"], {"x": X}), [-X])
    for feed in ([X], X, None, {0: X}):
        with pytest.raises(strop.InputError):
            fast.run(None, feed)
    for names in ("output", 1):
        with pytest.raises(strop.InputError, match="a list of the outputs' names"):
            fast.run(names, {"x": X})


def test_a_named_tuple_names_the_outputs():
    fast = strop.compose(lambda x: Pair(x - 1, x + 1), (X,))
    for model in (fast, reloaded(fast)):
        assert model.output_names == ["low", "high"]
        np.testing.assert_array_equal(model.run(["high"], {"x": X}), [X + 1])


def test_a_profile_of_no_launches_prints():
    profile = strop.compile(NEGATION).profile(X)
    assert "0.0%" in repr(type(profile)(profile.kernels, [0.0]))


def test_a_guess_that_another_thread_refutes_meanwhile_is_known_for_one(monkeypatch):
    model = parse("(float[2] a, float[2] b) => (y) { i = NonZero(a) j = NonZero(b) y = Add(i, j) }")
    compiled = strop.compile(model)._variants
    places, build = frozenset(compiled.compiled[0].guesses), compiled.source.build
    variants = Variants(compiled.source, [], compiled.machine)

    def interrupted(*arguments):
        variants._cautious = places
        return build(*arguments)

    monkeypatch.setattr(compiled.source, "build", interrupted)
    variants.compile_as_declared()
    assert places and variants.compiled[0].guesses == places


class Accumulator(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.total, self.scale = torch.zeros(2), 2

    def forward(self, x):
        self.total = self.total + self.scale * x
        return self.total


@pytest.mark.parametrize("capture", [lambda module: module, torch.jit.script])
def test_attributes_are_set_on_the_source(capture, recwarn):
    source, x = capture(Accumulator().eval()), torch.ones(2)
    fast = strop.compile(source, (x,))
    recwarn.clear()
    fast.total, fast.note = 10 * x, "ours"
    assert fast(x).tolist() == fast.total.tolist() == source.total.tolist() == [12, 12]
    fast.scale = 3
    assert fast(x).tolist() == [15, 15] and source.note == "ours" and not recwarn


def test_pickles_name_only_what_stays():
    fast = strop.compose(lambda x: Pair(x, -x), (X,))
    module = strop.compile(torch.jit.trace(torch.nn.ReLU(), torch.ones(2)), (torch.ones(2),))
    function = strop.compile(lambda x: -x, (torch.ones(2),))
    kept = fast, module, function, reloaded(fast)(X), strop.runtime.forms.Record()
    named = {x for op, x, _ in pickletools.genops(pickle.dumps(kept, 3)) if op.name == "GLOBAL"}
    assert {name for name in named if name.startswith("strop")} == {
        "strop.runtime.saved unpickled",
        "strop.saved_module SavedModule",
        "strop.models.pytorch unpickled",
        "strop.runtime.forms _named",
        "strop.runtime.forms Record",
    }
