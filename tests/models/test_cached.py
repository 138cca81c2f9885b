"""Models that are found by their source's bytes."""

import gc
import os
import pickle
import platform
import subprocess
import sys
import weakref

import numpy as np
import onnx
import pytest
import torch

import strop
from strop.jit.cache import contents
from tests.building import assert_close
from tests.onnx_models import check_calls, parse, randn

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


@pytest.mark.parametrize(
    "way_in",
    [
        "strop.compile(path)",
        "strop.ort.InferenceSession(path)",
        "strop.ort.InferenceSession(open(path, 'rb').read())",
    ],
)
def test_a_second_process_imports_no_compiler(tmp_path, way_in):
    np.save(tmp_path / "x.npy", X)
    code = (
        "import sys, numpy, strop, strop.ort\n"
        "path = 'm.onnx'\n"
        f"model = {way_in}\n"
        "name = model.get_inputs()[0].name if hasattr(model, 'get_inputs') else 'x'\n"
        "numpy.save('y.npy', model.run(None, {name: numpy.load('x.npy')})[0])\n"
        "heavy = 'onnx', 'torch_mlir', 'ml_dtypes', 'llvmlite', 'strop.converters.onnx'\n"
        "print(*(name for name in heavy if name in sys.modules))"
    )
    environment = os.environ | {"STROP_CACHE": "", "XDG_CACHE_HOME": str(tmp_path / "home")}
    environment["PYTHONPATH"] = os.pathsep.join(sys.path)
    for weight in (WEIGHT, WEIGHT[::-1]):
        onnx.save(layer(weight), tmp_path / "m.onnx")
        command = [sys.executable, "-c", code]
        loaded = subprocess.check_output(command, text=True, cwd=tmp_path, env=environment).split()
        assert_close(np.load(tmp_path / "y.npy"), expected(X, weight))
    assert loaded == ([] if platform.machine() == "x86_64" else ["llvmlite"])
    assert (tmp_path / "home" / "strop").stat().st_mode & 0o777 == 0o700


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


def test_external_weights_are_read_anew_and_are_a_snapshot(tmp_path):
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


def test_a_torchscript_file_keeps_its_structure_and_is_a_snapshot(tmp_path):
    module, x, other = torch.jit.script(Pair().eval()), torch.randn(2, 64), torch.randn(5, 64)
    module.save(path := tmp_path / "m.pt")
    cold, warm = both(path, x, cache_dir=tmp_path)
    assert (warm.ir(), warm.report.compilations) == (cold.ir(), 0)
    warm = strop.compile(path, (x,), cache_dir=tmp_path)
    with torch.no_grad():
        assert [*map(type, warm(x))] == [torch.Tensor, dict] and not warm.eval().training
        torch.testing.assert_close(warm(x=x), module(x))
        assert warm._made is None
        want, want_other = module(x), module(other)
        module.linear.weight.data[3, 5] += 1
    module.save(path)
    torch.testing.assert_close(warm(x=x), want)
    torch.testing.assert_close(warm(other), want_other)
    torch.testing.assert_close(warm.to_torchscript()(other), want_other)
    changed = strop.compile(path, (x,), cache_dir=tmp_path)
    torch.testing.assert_close(changed(x), module(x))
    assert changed.report.compilations == 0


def test_a_warning_is_given_every_time(tmp_path):
    torch.jit.script(Pair()).save(path := tmp_path / "m.pt")
    for _ in range(2):
        with pytest.warns(UserWarning, match="training mode"):
            strop.compile(path, (torch.ones(2, 64),), cache_dir=tmp_path)


def test_a_program_that_depends_on_an_examples_values_is_only_for_those(tmp_path):
    source = parse("(float[6] x, int64[2] s) => (float[A,B] y) { y = Reshape(x, s) }")
    for shape in ((2, 3), (3, 2)):
        inputs = randn(6), np.array(shape)
        assert strop.compile(source, inputs, cache_dir=tmp_path)(*inputs).shape == shape
    with pytest.raises(strop.InputError):
        strop.compile(source, (randn(6), np.array([4, 4])), cache_dir=tmp_path)


def test_a_repeated_call_takes_the_short_path(tmp_path):
    cold, warm = both(layer(), cache_dir=tmp_path)
    for _ in range(2):
        np.testing.assert_array_equal(warm(X), cold(X))
    assert len(warm._calls) == 1 and warm._made is None


def test_a_model_for_another_machine_is_cached_too(tmp_path):
    models = [strop.compile(layer(), arch="neoverse-n1", cache_dir=tmp_path) for _ in range(2)]
    assert [model.report.compilations for model in models] == [1, 0]


def recalled(model):
    return model._stored is not None and model._made is None


def small_network(seed):
    """Its weights are of each size, down to one number, and are stored in each way."""
    draw = np.random.default_rng(seed).standard_normal
    shapes = {"w": (64, 300), "b": (300,), "u": (300, 300), "v": (300, 3), "t": (3, 1), "c": (1,)}
    weights = {name: draw(shape, np.float32) / 8 for name, shape in shapes.items()}
    model = parse(
        """(float[N,64] x) => (float[N,1] y) {
            h = Gemm(x, w, b) g = MatMul(h, u) f = MatMul(g, v) e = Tanh(f) y = Gemm(e, t, c) }""",
        **weights,
    )
    graph = model.graph
    graph.node.insert(
        0, onnx.helper.make_node("Constant", [], ["w"], value=graph.initializer.pop(0))
    )
    graph.initializer[0].ClearField("raw_data")
    graph.initializer[0].float_data.extend(weights["b"])
    return model, weights


def test_models_that_differ_in_their_weights_share_entries_that_hold_none(tmp_path):
    for seed in range(3):
        source, weights = small_network(seed)
        model = strop.compile(source, cache_dir=tmp_path)
        check_calls(model, source, (X,))
        assert recalled(model) == (seed > 0)
        kept = [path.read_bytes() for path in tmp_path.iterdir()]
        assert len(kept) == 2
        for weight in weights.values():
            assert not any(weight.flat[0].tobytes() in content for content in kept)


def test_a_tensor_that_has_shaped_the_program_is_compared(tmp_path):
    text = """(float[1,1,2,2] x) => (float[] y) {
        h = Resize(x, "", scales) g = Pow(h, power) y = Reshape(g, shape) }"""
    stored = {"scales": np.float32([1, 1, 2, 2]), "power": np.float32([2]), "shape": [2, -1]}
    changes = [
        {},
        {"scales": np.float32([1, 1, 3, 2])},
        {"power": np.float32([3])},
        {"shape": [4, -1]},
    ]
    for change in changes:
        source = parse(text, **stored | change)
        for is_found in (False, True):
            model = strop.compile(source, cache_dir=tmp_path)
            check_calls(model, source, (randn(1, 1, 2, 2),))
            assert recalled(model) == is_found


def test_the_range_of_quantized_weights_is_compared(tmp_path):
    """Products of 7-bit weights may add two in 16 bits, which wider ones would overflow."""
    text = "(uint8[4,256] x) => (int32[4,64] y) { y = MatMulInteger(x, w) }"
    x, draw = np.full((4, 256), 255, np.uint8), np.random.default_rng(0).integers
    for low, high, is_found in (
        (-60, 60, False),
        (-50, 64, True),
        (100, 127, False),
        (3, 4, False),
    ):
        w = draw(low, high, (256, 64), np.int8)
        model = strop.compile(parse(text, w=w), cache_dir=tmp_path)
        np.testing.assert_array_equal(model(x), x.astype(np.int32) @ w)
        assert recalled(model) == is_found


def test_weights_in_subgraphs_and_attributes_are_not_kept(tmp_path):
    def branching(weight):
        model = parse("""(float[2,64] x) => (float[2,128] y) {
            total = ReduceSum <keepdims = 0> (x) zero = Constant <value_float = 0.0> ()
            c = Greater (total, zero)
            y = If (c) <then_branch = a () => (float[] p) { p = MatMul(x, w) },
                        else_branch = b () => (float[] q) { q = Concat <axis = 1> (x, x) }> }""")
        branch = model.graph.node[-1].attribute[0].g
        branch.initializer.append(onnx.numpy_helper.from_array(weight, "w:"))
        branch.node[0].input[1] = "w:"
        return model

    def linear(weight):
        options = {"coefficients": weight[:, 0].tolist(), "domain": "ai.onnx.ml"}
        model = parse("(float[2,64] x) => (float[2,1] y) { y = Identity(x) }")
        model.graph.node[0].CopyFrom(onnx.helper.make_node("LinearRegressor", "x", "y", **options))
        model.opset_import.append(onnx.helper.make_opsetid("ai.onnx.ml", 3))
        return model

    for make in (branching, linear):
        for weight, compilations in ((WEIGHT, 1), (WEIGHT[::-1], 0)):
            model = strop.compile(make(weight), cache_dir=tmp_path)
            check_calls(model, make(weight), (abs(X),))
            assert model.report.compilations == compilations
    assert not any(WEIGHT[0, 0].tobytes() in path.read_bytes() for path in tmp_path.iterdir())


def test_later_variants_are_found_too_and_share_their_weights(tmp_path):
    source = parse(
        "(float[N,64] x, int64[2] s) => (float[] y) { h = MatMul(x, w) y = Tile(h, s) }", w=WEIGHT
    )
    for is_found in (False, True):
        model = strop.compile(source, dynamic=[{0: 2}], cache_dir=tmp_path)
        check_calls(model, source, (X, np.array([1, 2])), (randn(3, 64), np.array([1, 2])))
        assert recalled(model) == is_found
    first, second = (
        max(v.program.constants, key=np.size) for v in model._stored.programs._variants
    )
    assert first is second


def test_seeded_numbers_go_on_after_a_later_compile(tmp_path):
    source = parse("(float[N] x) => (float[N] y) { y = RandomNormalLike <seed = 1.0> (x) }")
    models = both(source, dynamic=[{0: 2}], cache_dir=tmp_path)
    for size in (2, 2, 3, 2):
        np.testing.assert_array_equal(*(model(randn(size)) for model in models))


def save_as(path, weight, time=None):
    onnx.save(layer(weight), path)
    if time:
        os.utime(path, (time, time))
    return path


HARMLESS = {
    "delete": lambda path: path.unlink(),
    "replace": lambda path: save_as(path.with_name("new"), -WEIGHT).replace(path),
    "chmod": lambda path: path.chmod(0o600),
    "save again": lambda path: save_as(path, WEIGHT),
}
HARMFUL = {
    "overwrite": lambda path: save_as(path, -WEIGHT),
    "backdate": lambda path: save_as(path, -WEIGHT, time=1),
    "truncate": lambda path: path.write_bytes(b"\x3a\x7f"),
}


@pytest.mark.parametrize("change", [*HARMLESS, *HARMFUL])
def test_a_large_file_is_read_again_only_as_it_was(tmp_path, monkeypatch, change):
    monkeypatch.setattr(contents, "_HELD", 0)
    path = save_as(tmp_path / "m.onnx", WEIGHT, time=1)
    _, warm = both(path, dynamic=[{0: 2}], cache_dir=tmp_path)
    (HARMLESS | HARMFUL)[change](path)
    if change in HARMLESS:
        assert_close(warm(randn(3, 64)), expected(randn(3, 64)))
    else:
        with pytest.raises(strop.ModelError, match="has been written to since it was compiled"):
            warm(randn(3, 64))
    assert_close(warm(X), expected(X))


def test_what_is_saved_follows_from_the_calls_and_not_from_the_cache(tmp_path):
    text = """(float[] x, int64[2] s, float[64,128] w) => (float[] y) {
        h = MatMul(x, w) y = Tile(h, s) }"""
    ones, twos = np.array([1, 1]), np.array([2, 1])
    calls = [
        {"x": X, "s": ones, "w": -WEIGHT},
        {"x": X, "s": ones},
        {"x": randn(3, 64), "s": twos},
    ]

    def saved(calls, **options):
        model = strop.compile(parse(text, w=WEIGHT), **options)
        for call in calls:
            model(**call)
        is_found = recalled(model)
        return is_found, model.input_names, pickle.loads(pickle.dumps(model)).signatures

    assert not saved(calls, cache_dir=tmp_path)[0]
    for some in (calls, calls[2:]):
        assert saved(some, cache_dir=tmp_path) == (True, *saved(some)[1:])


def test_a_wrong_guess_stays_wrong_when_the_compiler_is_loaded(tmp_path):
    source = parse("""(float[4] a, float[4] b) => (int64[1,M] y) {
        p = NonZero(a) q = NonZero(b) y = Add(p, q) }""")
    call = np.float32([1, 1, 1, 0]), np.float32([0, 1, 0, 0])
    for is_found in (False, True):
        model = strop.compile(source, cache_dir=tmp_path)
        assert (model(*call).tolist(), recalled(model)) == ([[1, 2, 3]], is_found)
        assert pickle.loads(pickle.dumps(model))(*call).tolist() == [[1, 2, 3]]


def test_it_takes_the_same_tensors_as_a_compiled_model(tmp_path):
    for model in both(layer(), cache_dir=tmp_path):
        assert_close(model(torch.tensor(X, requires_grad=True)), expected(X))


def test_models_that_differ_in_a_single_number_are_both_kept(tmp_path):
    text = "(float[2,64] x) => (float[2,64] y) { y = Mul(x, k) }"
    for is_found in (False, True):
        for k in np.float32([2, 3]):
            model = strop.compile(parse(text, k=k), cache_dir=tmp_path)
            assert_close(model(X), X * k)
            assert recalled(model) == is_found


def test_truncated_external_weights_are_an_error_and_no_hit(tmp_path):
    path, data = tmp_path / "m.onnx", tmp_path / "m.data"
    onnx.save(layer(), path, save_as_external_data=True, location=data.name)
    both(path, cache_dir=tmp_path)
    data.write_bytes(data.read_bytes()[:-4])
    with pytest.raises(strop.ModelError, match="exceeds"):
        strop.compile(path, cache_dir=tmp_path)


def test_zero_points_that_are_not_raw_bytes_do_not_stand_in_the_way(tmp_path):
    text = """(float[2,64] x) => (float[2,128] y) {
        w = DequantizeLinear(codes, scales, zeros) y = MatMul(x, w) }"""
    for zero, is_found in ((3, False), (3, True), (4, False)):
        source = parse(text, codes=(WEIGHT * 30).astype(np.int8), scales=abs(WEIGHT[0]) / 30)
        source.graph.initializer.append(onnx.helper.make_tensor("zeros", 3, [128], [zero] * 128))
        model = strop.compile(source, cache_dir=tmp_path)
        check_calls(model, source, (X,))
        assert recalled(model) == is_found


@pytest.mark.parametrize("finish", [lambda module: module, torch.jit.freeze])
def test_torchscript_files_with_constants_are_found_and_told_apart(tmp_path, finish):
    class Scaled(Pair):
        def forward(self, x):
            return self.linear(x) * torch.tensor(factor) + torch.tensor([1.0, 2, 3, factor])

    x, path, linear = torch.randn(20, 64), tmp_path / "m.pt", torch.nn.Linear(64, 4)
    for factor in (2.0, 3.0):  # noqa: B007
        (module := Scaled().eval()).linear = linear
        finish(torch.jit.trace(module, x)).save(path)
        for model in both(path, x, cache_dir=tmp_path):
            torch.testing.assert_close(model(x), module(x).detach())


def test_the_programs_from_the_cache_go_once_the_compiler_has_made_its_own(tmp_path):
    _, warm = both(layer(), cache_dir=tmp_path)
    warm(X)
    executable = weakref.ref(warm._stored.programs._variants[0].runner.executable)
    assert warm.report.kernels
    gc.collect()
    assert executable() is None
    assert_close(warm(X), expected(X))
