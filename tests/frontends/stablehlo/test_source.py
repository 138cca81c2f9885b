"""A StableHLO file as a source: its forms, its signature, and all that a compiled model can do."""

import io

import numpy as np
import pytest

import strop
from strop import InputError
from strop import mhlo_builder as hlo
from strop.cli import main
from strop.mhlo_builder.stablehlo.mlir import ir, new_context
from tests.stablehlo_modules import FROM_JAX, assert_gives, calls, check, compiled

X = np.float32([[1, 2], [3, 4], [5, 6]])
SQUARES = """
func.func @main(%x: tensor<?x2xf32> loc("x"), %y: tensor<?x2xf32>)
    -> (tensor<?x2xf32> {jax.result_info = "sum"}, tensor<?x2xf32>) {
  %0 = stablehlo.composite "my.square" %x {decomposition = @square}
      : (tensor<?x2xf32>) -> tensor<?x2xf32>
  %1 = stablehlo.add %0, %y : tensor<?x2xf32>
  return %1, %0 : tensor<?x2xf32>, tensor<?x2xf32>
}
func.func private @square(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %0 = stablehlo.multiply %x, %x : tensor<?x2xf32>
  return %0 : tensor<?x2xf32>
}"""
EXPECTED = X * X + X, X * X


@pytest.fixture(scope="module")
def squares():
    return compiled(SQUARES)


def test_calls(squares):
    assert (squares.input_names, squares.output_names) == (["x", "arg1"], ["sum", "result1"])
    np.testing.assert_equal(squares(X, X), EXPECTED)
    np.testing.assert_equal(squares(arg1=X, x=X), EXPECTED)
    np.testing.assert_equal(squares.run(["sum"], {"x": X[:1], "arg1": X[:1]}), [[[2, 6]]])
    assert squares.report.compilations == 1
    for wrong in ((X,), (X, X, X), (X, X.T), (X, X[:2]), (X, X.astype(int))):
        with pytest.raises(InputError):
            squares(*wrong)
    with pytest.raises(InputError, match="by name"):
        squares(X, y=X)


def test_bytecode():
    with new_context(), io.BytesIO() as file:
        ir.Module.parse(SQUARES).operation.write_bytecode(file)
        np.testing.assert_equal(compiled(file.getvalue())(X, X), EXPECTED)


def test_shipping(squares, tmp_path):
    squares.save(tmp_path / "m.strop")
    np.testing.assert_equal(strop.load(tmp_path / "m.strop")(X, arg1=X), EXPECTED)
    squares.export(tmp_path / "c")
    assert "arg1" in (tmp_path / "c" / "net.h").read_text()


def test_composing_and_differentiating(squares):
    whole = strop.compose(lambda x: hlo.sum(squares(x, x)[0]), (X,))
    assert whole(X) == EXPECTED[0].sum()
    np.testing.assert_equal(strop.vjp(squares)(X, X, X, None), (2 * X * X, X))


def test_the_cache(tmp_path):
    first, second = (compiled(SQUARES, cache_dir=tmp_path) for _ in range(2))
    np.testing.assert_equal(second(X, X), EXPECTED)
    assert (first.report.compilations, second.report.compilations) == (1, 0)


def test_dynamic_pins_an_axis_but_frees_no_fixed_one():
    model = compiled(SQUARES, dynamic={"x": {0: 3, 1: "free"}, "arg1": {0: 3, 1: "free"}})
    assert "tensor<3x" in model.ir("stablehlo")
    np.testing.assert_equal(model(X, X), EXPECTED)
    with pytest.raises(InputError, match="symbolic shape"):
        model(X[:, :1], X[:, :1])


def test_the_command_line(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "m.mlir").write_text(SQUARES)
    np.savez("in.npz", X, X)
    for command in (
        "inspect m.mlir",
        "compile m.mlir --emit stablehlo -o again.mlir",
        "run again.mlir in.npz -o out.npz",
    ):
        with pytest.raises(SystemExit) as stop:
            main(command.split())
        assert not stop.value.code
    assert "stablehlo::multiply" in capsys.readouterr().out
    np.testing.assert_equal(list(np.load("out.npz").values()), list(EXPECTED))


def test_symbolic_shapes_need_no_example_and_keep_their_assertions():
    model = strop.compile(FROM_JAX / "in_proportion.mlir")
    assert (model.report.compilations, model.input_names) == (1, ["x", "y"])
    x, y = calls("in_proportion")[0][0]
    with pytest.raises(InputError, match=r"\(= 5\) and the specification '2\*n' \(= 6\)"):
        model(x, y[:5])


@pytest.mark.parametrize("name", ["control", pytest.param("in_proportion", marks=pytest.mark.slow)])
def test_our_own_modules_compile(name):
    again = compiled(strop.compile(FROM_JAX / f"{name}.mlir").ir("stablehlo"))
    for inputs, expected in calls(name):
        assert_gives(again, inputs, expected)
    assert again.report.compilations == 1


def test_our_own_modules_take_their_weights_last_and_keep_their_checks():
    table = np.arange(80, dtype=np.float32).reshape(40, 2)

    def lookup(i):
        return hlo.erf(hlo.take(hlo.constant(table), hlo.checked_index(i, 40, wrap=False), 0))

    def both(i):
        return lookup(i), hlo.nonzero(i)

    i = np.int64([0, 3])
    model = strop.compose(both, (i,))
    again = compiled(model.ir("stablehlo"))
    np.testing.assert_equal(again(i, table), model(i))
    with pytest.raises(InputError, match="index 43 is out of range"):
        again(np.int64([0, 43]), table)


def test_our_own_loops_whose_sizes_change():
    def doubling(x):
        def body(i, y):
            return hlo.sum(y) < 20, [hlo.concatenate([y, y], 0)], [hlo.sum(y)]

        (last,), (sums,) = hlo.loop(body, [x])
        return last, sums

    x = X[0]
    model = strop.compose(doubling, (x,))
    again = compiled(model.ir("stablehlo"))
    for given in (x, x * 9):
        np.testing.assert_equal(again(given), model(given))


@pytest.mark.parametrize(("first", "step"), [(2, 1), (9, 1), (2, 3)])
def test_a_loop_leaves_its_counter(first, step):
    body = f"""%first = stablehlo.constant dense<{first}> : $a
        %step = stablehlo.constant dense<{step}> : $a
        %limit = stablehlo.constant dense<6> : $a
        %r:2 = stablehlo.while(%i = %first, %total = %a) : $a, $a cond {{
            %go = stablehlo.compare LT, %i, %limit : ($a, $a) -> tensor<i1>
            stablehlo.return %go : tensor<i1>
        }} do {{
            %next = stablehlo.add %i, %step : $a
            %more = stablehlo.add %total, %i : $a
            stablehlo.return %next, %more : $a, $a
        }}"""
    taken = range(first, 6, step)
    check(
        body, np.int32(1), expected=[np.int32(first + step * len(taken)), np.int32(1 + sum(taken))]
    )


def test_a_user_adds_a_custom_call(own_registry):
    @strop.converter("custom_call::my_scale")
    def scale(x, *, factor, dtype):
        return (x * factor).astype(dtype)

    body = """%r = stablehlo.custom_call @my.scale(%a)
        {api_version = 4 : i32, backend_config = {factor = 2.0}} : ($a) -> $r"""
    check(body, X, expected=np.float64(X * 2))
