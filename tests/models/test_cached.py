"""Models that are found by their source's bytes."""

import os
import pickle
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

import strop
from tests.building import assert_close
from tests.onnx_models import parse, randn

X, WEIGHT = randn(2, 64), randn(64, 128)


def layer(weight=WEIGHT):
    return parse("(float[N,64] x) => (float[N,128] y) { h = MatMul(x, w) y = Relu(h) }", w=weight)


def expected(x, weight=WEIGHT):
    return np.maximum(x @ weight, 0)


def both(source, *examples, **options):
    """Return the model as compiled, and as found."""
    cold, warm = (strop.compile(source, examples or None, **options) for _ in range(2))
    assert warm._stored and not cold._stored and type(warm) is type(cold)
    return cold, warm


class Pair(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.linear = torch.nn.Linear(64, 4)

    def forward(self, x):
        return self.linear(x), {"sums": [x.sum(1)]}


def test_a_second_process_imports_no_compiler(tmp_path):
    onnx.save(layer(), tmp_path / "m.onnx")
    np.save(tmp_path / "x.npy", X)
    code = (
        "import sys, numpy, strop\n"
        "model = strop.compile(sys.argv[1] + '/m.onnx', cache_dir=sys.argv[1] + '/cache')\n"
        "numpy.save(sys.argv[1] + '/y.npy', model(numpy.load(sys.argv[1] + '/x.npy')))\n"
        "print(any(name in sys.modules for name in ('onnx', 'torch_mlir', 'ml_dtypes')))\n"
        "print(model.report.compilations)"
    )
    for printed in (["True", "1"], ["False", "0"]):
        output = subprocess.check_output([sys.executable, "-c", code, tmp_path], text=True)
        assert output.split() == printed
        assert_close(np.load(tmp_path / "y.npy"), expected(X))


def test_torchscript_needs_no_compiler_either(tmp_path):
    torch.jit.script(Pair().eval()).save(path := tmp_path / "m.pt")
    strop.compile(path, (torch.ones(2, 64),), cache_dir=tmp_path)
    code = (
        "import sys, torch, strop\n"
        "x = torch.ones(2, 64)\n"
        "assert strop.compile(sys.argv[1], (x,), cache_dir=sys.argv[2])(x)[0].shape == (2, 4)\n"
        "assert not {'torch_mlir', 'ml_dtypes'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, path, tmp_path], check=True)


def test_an_onnx_model_does_all_that_a_compiled_one_does(tmp_path):
    cold, warm = both(layer(), cache_dir=tmp_path)
    for result in (warm(X), warm(x=X), warm(np.asfortranarray(X)), *warm.run(["y"], {"x": X})):
        np.testing.assert_array_equal(result, cold(X))
    assert warm._made is None
    assert_close(warm(X.tolist()), expected(X))
    for wrong in ((X[0],), (X.astype(np.float64),), (X, X), ()):
        with pytest.raises(strop.InputError) as error:
            cold(*wrong)
        with pytest.raises(strop.InputError) as same:
            warm(*wrong)
        assert str(same.value) == str(error.value)
    assert (warm.ir(), warm.report.kernels) == (cold.ir(), cold.report.kernels)
    assert warm.profile(X).kernels == cold.report.kernels
    assert warm.report.compilations == 0


def test_it_composes_and_ships(tmp_path):
    _, warm = both(layer(), cache_dir=tmp_path)
    assert_close(strop.compose(lambda x: -warm(x))(X), -expected(X))
    warm = strop.compile(layer(), cache_dir=tmp_path)
    assert_close(pickle.loads(pickle.dumps(warm))(X), expected(X))


def test_options_and_examples_are_keyed(tmp_path):
    both(layer(), X, cache_dir=tmp_path)
    assert_close(strop.compile(layer(), (X,), outputs=["h"], cache_dir=tmp_path)(X), X @ WEIGHT)
    assert not strop.compile(layer(), (X,), dynamic=[{0: 2}], cache_dir=tmp_path)._stored
    with pytest.raises(strop.InputError):
        strop.compile(layer(), (X[0],), cache_dir=tmp_path)


def test_external_weights_are_keyed_and_are_a_snapshot(tmp_path):
    path, data = tmp_path / "m.onnx", tmp_path / "m.data"
    onnx.save(layer(), path, save_as_external_data=True, location=data.name)
    _, warm = both(path, dynamic=[{0: 2}], cache_dir=tmp_path)
    status = data.stat()
    data.write_bytes((-WEIGHT).tobytes())
    os.utime(data, ns=(status.st_atime_ns, status.st_mtime_ns))
    changed = strop.compile(path, dynamic=[{0: 2}], cache_dir=tmp_path)
    assert_close(changed(X), expected(X, -WEIGHT))
    path.unlink()
    assert_close(warm(randn(3, 64)), expected(randn(3, 64)))


def test_a_later_converter_changes_only_later_variants(tmp_path, own_registry):
    _, warm = both(layer(), dynamic=[{0: 2}], cache_dir=tmp_path)
    strop.converter("onnx::Relu")(lambda x: -x)
    assert "maximum" in warm.ir()
    assert_close(warm(randn(3, 64)), -randn(3, 64) @ WEIGHT)


@pytest.mark.parametrize("is_file", [False, True])
def test_torchscript_keeps_its_structure_and_follows_a_module_but_no_file(tmp_path, is_file):
    module, x, other = torch.jit.script(Pair().eval()), torch.randn(2, 64), torch.randn(5, 64)
    module.save(path := tmp_path / "m.pt")
    source = path if is_file else module
    cold, warm = both(source, x, cache_dir=tmp_path)
    assert (warm.ir(), warm.report.compilations) == (cold.ir(), 0)
    warm = strop.compile(source, (x,), cache_dir=tmp_path)
    with torch.no_grad():
        assert [*map(type, warm(x))] == [torch.Tensor, dict] and not warm.eval().training
        torch.testing.assert_close(warm(x=x), module(x))
        assert warm._made is None
        before = module(x), module(other)
        module.linear.weight.data[3, 5] += 1
    module.save(path)
    want, want_other = before if is_file else (module(x), module(other))
    torch.testing.assert_close(warm(x=x), want)
    torch.testing.assert_close(warm(other), want_other)
    torch.testing.assert_close(warm.to_torchscript()(other), want_other)
    assert (warm.linear is module.linear) != is_file
    changed = strop.compile(source, (x,), cache_dir=tmp_path)
    torch.testing.assert_close(changed(x), module(x))


def test_a_module_that_was_just_loaded_is_found(tmp_path):
    x = torch.randn(2, 64)
    torch.jit.trace(torch.nn.Linear(64, 4).eval(), x).save(path := tmp_path / "m.pt")
    cold, warm = (strop.compile(torch.jit.load(path), (x,), cache_dir=tmp_path) for _ in range(2))
    assert warm._stored and torch.equal(warm(x), cold(x))


def test_a_warning_is_given_every_time(tmp_path):
    torch.jit.script(Pair()).save(path := tmp_path / "m.pt")
    for _ in range(2):
        with pytest.warns(UserWarning, match="training mode"):
            strop.compile(path, (torch.ones(2, 64),), cache_dir=tmp_path)


def test_a_program_that_depends_on_an_examples_values_is_not_reused(tmp_path):
    source = parse("(float[6] x, int64[2] s) => (float[A,B] y) { y = Reshape(x, s) }")
    for shape in ((2, 3), (3, 2)):
        inputs = randn(6), np.array(shape)
        assert strop.compile(source, inputs, cache_dir=tmp_path)(*inputs).shape == shape


def test_a_repeated_call_takes_the_short_path(tmp_path):
    cold, warm = both(layer(), cache_dir=tmp_path)
    for _ in range(2):
        np.testing.assert_array_equal(warm(X), cold(X))
    assert len(warm._calls) == 1 and warm._made is None


def test_a_model_for_another_machine_is_cached_too(tmp_path):
    models = [strop.compile(layer(), arch="neoverse-n1", cache_dir=tmp_path) for _ in range(2)]
    assert [model.report.compilations for model in models] == [1, 0]
