import inspect

import numpy as np
import pytest

from strop import UnsupportedError
from strop import mhlo_builder as hlo
from strop.mhlo_builder.core.builder import Builder
from strop.mhlo_builder.core.folding import known
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.core.shapes import is_zero
from strop.mhlo_builder.core.sizes import symbol


@pytest.fixture
def builder():
    with Builder().active() as builder:
        yield builder


@pytest.fixture
def x(builder):
    return builder.parameter("x", [symbol("n", example=5), 4], hlo.float32)


def test_an_operation_is_made_once(x):
    assert hlo.exp(x + 1) is hlo.exp(x + 1)
    assert x * 0.0 is not x * -0.0


def test_scalars_are_weakly_typed(x):
    assert (2 * x + x.shape[0]).dtype == hlo.float32
    assert (np.float64(2) * x.astype(hlo.float16)).dtype == hlo.float16


def test_element_types_must_agree(x):
    with pytest.raises(hlo.ShapeError, match="float32 and int64"):
        x + x.astype(hlo.int64)
    with pytest.raises(hlo.ShapeError, match=r"0\.5 is not a value of int64"):
        x.astype(hlo.int64) * 0.5


@pytest.mark.parametrize(
    ("dtype", "number"),
    [(hlo.uint8, 300), (hlo.uint8, -1), (hlo.int32, 2**40), (hlo.int64, 1e30), (hlo.bool_, 2)],
)
def test_a_number_that_the_type_lacks_does_not_wrap(x, dtype, number):
    with pytest.raises(hlo.ShapeError, match=f"is not a value of {dtype}"):
        hlo.less(x.astype(dtype), number)


def test_a_size_is_assumed_to_fit_a_narrow_type(builder, x):
    n = x.shape[0]
    hlo.less(x.astype(hlo.int32), n)
    assert not builder.facts.assumptions
    hlo.less(x.astype(hlo.uint8), n)
    assert [assumption.size for assumption in builder.facts.assumptions] == [255 - n]
    with pytest.raises(hlo.ShapeError, match="500 is not a value of uint8"):
        hlo.less(x.astype(hlo.uint8), 100 * n)


def test_shape_errors_quote_the_example(x):
    with pytest.raises(hlo.ShapeError, match=r"\[5, 4\] and \[3\] do not broadcast"):
        x + hlo.constant([1.0, 2.0, 3.0])


def test_a_tensor_has_no_truth_value(x):
    with pytest.raises(TypeError, match=r"hlo\.where"):
        bool(x > 0)


def test_shape_arithmetic_stays_symbolic(builder, x):
    shape = hlo.constant(x.shape)
    grown = hlo.where(shape == -1, 1, shape * 2 + 1)
    assert known(grown).tolist() == [2 * x.shape[0] + 1, 9]
    assert hlo.value(hlo.prod(shape)) == 4 * x.shape[0]
    assert builder.facts.assumptions == []


def test_folded_integers_wrap(builder):
    assert hlo.value(hlo.constant(127, hlo.int8) + 1) == -128
    assert hlo.value(hlo.constant([-7, 7]) / 2) == [-3, 3]


def test_a_refusal_rolls_back_checks_and_assumptions(builder, x):
    with pytest.raises(UnsupportedError), builder.attempt("a node"):
        hlo.check(x > 0, "negative")
        hlo.fixed(x.shape[0])
        raise UnsupportedError("no")
    assert not builder.effects and not builder.facts.assumptions
    assert isinstance(x.shape[0], hlo.Size)


def test_functions_need_a_builder():
    with pytest.raises(RuntimeError, match="inside a converter"):
        hlo.constant(1)


@pytest.mark.parametrize("example", [0, 3])
def test_either_answer_of_is_zero_is_assumed(builder, example):
    assert is_zero(symbol("n", example=example)) == (example == 0)
    assert len(builder.facts.assumptions) == 1


def test_the_package_shows_only_its_public_names():
    shown = {name for name, value in vars(hlo).items() if not inspect.ismodule(value)}
    assert {name for name in shown if not name.startswith("_")} == set(hlo.__all__)


def test_comparisons_as_functions(builder):
    x = hlo.constant([1.0, 2.0, 3.0, np.nan])
    assert hlo.value(hlo.greater(x, 2)) == [False, False, True, False]
    assert hlo.value(hlo.greater_equal(x, 2)) == [False, True, True, False]
    assert hlo.value(hlo.not_equal(2, x)) == [True, False, True, True]


def test_an_operation_is_no_string(x):
    assert (x + x).op is Op.ADD and str(Op.ADD) == "add" and Op.ADD not in {"add"}
    with pytest.raises(AssertionError, match="compared with its name"):
        _ = (x + x).op == "add"


def test_every_public_function_and_class_has_a_docstring():
    named = {name: getattr(hlo, name) for name in hlo.__all__}
    assert not [name for name, value in named.items() if callable(value) and not value.__doc__]
