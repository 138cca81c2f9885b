"""What the specification allows and JAX does not write."""

import ml_dtypes
import numpy as np
import pytest

from strop import UnsupportedError
from tests.stablehlo_modules import check

GRID = np.arange(12, dtype=np.float32).reshape(3, 4)


def region(element, body):
    scalar = f"tensor<{element}>"
    return f"({{ ^bb0(%p: $s, %q: $s): {body} }})".replace("$s", scalar)


def combining(op, element="f32"):
    return region(element, f"%y = stablehlo.{op} %p, %q : $s stablehlo.return %y : $s")


@pytest.mark.parametrize(("op", "negative"), [("maximum", [0, 0, 1]), ("minimum", [1, 1, 1])])
def test_the_negative_zero_is_the_lesser(op, negative):
    a, b = np.float32([0.0, -0.0, -0.0]), np.float32([-0.0, 0.0, -0.0])
    y = check(f"%r = stablehlo.{op} %a, %b : $a", a, b, expected=a)
    assert np.signbit(y).tolist() == negative
    body = f"%z = stablehlo.constant dense<0.0> : $a %r = stablehlo.{op} %a, %z : $a"
    assert np.signbit(check(body, a, expected=a)).tolist() == [0, negative[1], negative[1]]


@pytest.mark.parametrize(
    ("op", "function"),
    [
        ("stablehlo.exponential_minus_one %a : $a", np.expm1),
        ("stablehlo.logistic %a : $a", lambda x: 1 / (1 + np.exp(-x))),
        ("stablehlo.rsqrt %a : $a", lambda x: x**-0.5),
        ("stablehlo.power %a, %a : $a", lambda x: x**x),
        ('"chlo.atan"(%a) : ($a) -> $a', np.arctan),
    ],
)
def test_functions(op, function):
    x = GRID[1] / 3
    check(f"%r = {op}", x, expected=function(x))


def test_total_order():
    a = np.float32([-np.nan, -np.inf, -0.0, 0.0, np.inf])
    body = "%r = stablehlo.compare LT, %a, %b, TOTALORDER : ($a, $b) -> $r"
    check(body, a, np.float32([*a[1:], np.nan]), expected=np.ones(5, bool))


def test_false_is_less_than_true():
    a, b = np.bool_([0, 0, 1, 1]), np.bool_([0, 1, 0, 1])
    check("%r = stablehlo.compare LT, %a, %b : ($a, $b) -> $r", a, b, expected=a < b)


def test_a_broadcast_may_permute():
    body = "%r = stablehlo.broadcast_in_dim %a, dims = [2, 0] : ($a) -> $r"
    check(body, GRID, expected=np.repeat(GRID.T[:, None], 2, 1))


def test_dot():
    check("%r = stablehlo.dot %a, %b : ($a, $b) -> $r", GRID, GRID[0], expected=GRID @ GRID[0])


def test_a_reversed_window():
    body = """%r = stablehlo.convolution(%a, %b) dim_numbers = [b, f, 0]x[o, i, 0]->[b, f, 0],
        window = {reverse = [true]} {batch_group_count = 1, feature_group_count = 1}
        : ($a, $b) -> $r"""
    x, weight = np.int8([[[1, 2, 100]]]), np.int8([[[1, 10]]])
    check(body, x, weight, expected=np.int32([[[12, 120]]]))


def test_a_convolution_over_no_axis():
    body = """%r = stablehlo.convolution(%a, %b) dim_numbers = [b, f]x[o, i]->[b, f], window = {}
        {batch_group_count = 1, feature_group_count = 1} : ($a, $b) -> $r"""
    check(body, GRID, GRID, expected=GRID @ GRID.T)


def test_a_reduction_starts_from_any_value_and_may_promote():
    body = f"""%r = "stablehlo.reduce"(%a, %b) {combining("add", "i32")}
        {{dimensions = array<i64: 0>}} : ($a, $b) -> $r"""
    check(body, np.int8([100, 100]), np.int8(7), expected=np.int32(207))
    check(body, np.int8([]), np.int8(7), expected=np.int32(7))


def test_a_window_is_padded_with_the_initial_value():
    body = f"""%r = "stablehlo.reduce_window"(%a, %b) {combining("add")}
        {{window_dimensions = array<i64: 2>, padding = dense<[[1, 0]]> : tensor<1x2xi64>}}
        : ($a, $b) -> $r"""
    check(body, np.float32([1, 2]), np.float32(10), expected=np.float32([21, 13]))
    check(body, np.float32([]), np.float32(10), expected=np.float32([]))


def test_batch_norm():
    body = """%y, %mean, %variance = "stablehlo.batch_norm_training"(%a, %b, %b)
            {epsilon = 0.5 : f32, feature_index = 0} : ($a, $b, $b) -> ($a, $b, $b)
        %again = "stablehlo.batch_norm_inference"(%a, %b, %b, %mean, %variance)
            {epsilon = 0.5 : f32, feature_index = 0} : ($a, $b, $b, $b, $b) -> $a
        %r = stablehlo.add %y, %again : $a"""
    x, scale = GRID**2, GRID[:, :1]
    y = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 0.5) * scale + scale
    check(body, x, scale.ravel(), expected=2 * y)


def test_the_default_accuracy_and_ariths_constants():
    body = """%x = arith.constant dense<1.0> : $r
        %r = stablehlo.exponential %x {result_accuracy = #stablehlo.result_accuracy<
            mode = #stablehlo.result_accuracy_mode<DEFAULT>>} : $r"""
    check(body, expected=np.float32([np.e]))


def test_map():
    body = f"""%r = "stablehlo.map"(%a, %b) {combining("subtract")}
        {{dimensions = array<i64: 0, 1>}} : ($a, $b) -> $r"""
    check(body, GRID, GRID * 3, expected=GRID * -2)


def scatter(op, numbers, unique="false"):
    return f"""%r = "stablehlo.scatter"(%a, %b, %c) {combining(op)} {{unique_indices = {unique},
        scatter_dimension_numbers = #stablehlo.scatter<{numbers}, index_vector_dim = 1>}}
        : ($a, $b, $c) -> $r"""


def test_a_scatter_drops_single_elements():
    body = scatter("add", "update_window_dims = [1], scatter_dims_to_operand_dims = [0]")
    starts, updates = np.int64([-1, 3, 2**63 - 1]), GRID[:, :2] + 1
    check(body, np.zeros(4, "f"), starts, updates, expected=np.float32([2, 0, 0, 5]))


def test_a_scatter_with_no_index_writes_at_the_origin():
    body = scatter("add", "update_window_dims = [1]")
    check(body, GRID[0], np.zeros((3, 0), np.int32), GRID, expected=GRID[0] + GRID.sum(0))
    body = scatter("add", "inserted_window_dims = [0]")
    check(body, GRID[0], np.zeros((4, 0), np.int32), GRID[1], expected=np.float32([22, 1, 2, 3]))


def test_any_region_scatters_to_unique_indices():
    numbers = "inserted_window_dims = [0], scatter_dims_to_operand_dims = [0]"
    inputs, expected = (GRID[1], np.uint8([2, 9]), np.float32([2, 3])), np.float32([4, 5, 3, 7])
    check(scatter("divide", numbers, "true"), *inputs, expected=expected)
    with pytest.raises(UnsupportedError, match="indices may repeat"):
        check(scatter("divide", numbers), *inputs, expected=expected)


def test_a_huge_unsigned_start_is_clamped_to_the_end():
    body = "%r = stablehlo.dynamic_slice %a, %b, sizes = [2] : ($a, $b) -> $r"
    check(body, GRID[0], np.uint64(2**64 - 1), expected=GRID[0, 2:])


def sort(direction):
    test = f"%y = stablehlo.compare {direction}, %p, %q : ($s, $s) -> tensor<i1>"
    comparator = region("f32", f"{test} stablehlo.return %y : tensor<i1>")
    return f'%r = "stablehlo.sort"(%a) {comparator} {{dimension = -2}} : ($a) -> $r'


def test_sorting_down():
    check(sort("GT"), GRID, expected=GRID[::-1])
    with pytest.raises(UnsupportedError, match="comparator"):
        check(sort("NE"), GRID, expected=GRID)


def test_a_slice_whose_length_is_data():
    body = """%one = stablehlo.constant dense<1> : $b
        %y = stablehlo.real_dynamic_slice %a, %one, %b, %one : ($a, $b, $b, $b) -> tensor<?xf32>
        %r = stablehlo.convert %y : (tensor<?xf32>) -> $r"""
    check(body, GRID[1], np.int32([3]), expected=GRID[1, 1:3])


def test_an_allocated_buffer_is_zero():
    check("%r = stablehlo.custom_call @AllocateBuffer() : () -> $r", expected=GRID * 0)


def test_spellings_of_special_functions():
    body = """%x = chlo.tan %a : $a -> $a
        %y = mhlo.erf %x : $a
        %z = stablehlo.custom_call @mhlo.sinh(%y) {mhlo.attributes = {}, mhlo.version = 1}
            : ($a) -> $a
        %w = stablehlo.custom_call @Sharding(%z) {mhlo.sharding = "{replicated}"} : ($a) -> $a
        %r:2 = stablehlo.custom_call @mhlo.topk(%w) {mhlo.attributes = {k = 1, largest = false}}
            : ($a) -> ($r)"""
    x = np.float32([0, -np.pi / 4])
    check(body, x, expected=[np.sinh(np.float32([-0.8427008])), np.int32([1])])


@pytest.mark.parametrize(
    ("literal", "expected"),
    [
        ("dense<[0xFF80, 1.5]>", np.array([-np.inf, 1.5], ml_dtypes.bfloat16)),
        ("dense<[[-8], [7]]>", np.array([[-8], [7]], ml_dtypes.int4)),
        ("dense<18446744073709551615>", np.full(70, 2**64 - 1, np.uint64)),
        ("dense<0.1>", np.full((9, 9), 0.1)),
        ("dense<>", np.zeros((2, 0), ml_dtypes.bfloat16)),
        ("dense_resource<kept>", np.array([1, -2], ml_dtypes.bfloat16)),
    ],
)
def test_constants(literal, expected):
    resources = '{-# dialect_resources: {builtin: {kept: "0x04000000803F00C0"}} #-}'
    y = check(f"%r = stablehlo.constant {literal} : $r", expected=expected, more=resources)
    assert y.tobytes() == expected.tobytes()
