import numpy as np
import pytest

import strop
from strop.testing import assert_converts
from tests.onnx_models import check, check_calls, one_node, randn, runtime_answer

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
SIZE = 5
each_cell = pytest.mark.parametrize("op", GATES)


def operands(op, steps=4, batch=3, ways=1, lengths=None):
    """Return all of the operator's inputs, with the weights as initializers."""
    rows, state = GATES[op] * SIZE, randn(ways, batch, SIZE)
    w, r, b, p = (
        list(randn(ways, *shape) / 2) for shape in [(rows, 6), (rows, SIZE), (2 * rows,), (15,)]
    )
    lengths = None if lengths is None else np.int32(lengths)
    return [randn(steps, batch, 6), w, r, b, lengths, state, *([-state, p] * (op == "LSTM"))]


def options(op, **attributes):
    return {"outputs": 2 + (op == "LSTM"), "hidden_size": SIZE, **attributes}


@each_cell
def test_free_sizes(op):
    model, arguments = one_node(op, *operands(op)[:3], free=True, **options(op))
    fast = assert_converts(model, arguments, expected=runtime_answer(model, *arguments))
    check_calls(fast, model, (randn(1, 2, 6),), (randn(9, 1, 6),))
    assert [y.shape[0] for y in fast(randn(0, 2, 6))][:2] == [0, 1]
    assert fast(randn(2, 0, 6))[0].shape == (2, 1, 0, SIZE)
    assert fast.report.compilations == 1


@each_cell
def test_both_directions_with_lengths_and_a_clip(op):
    inputs = operands(op, batch=4, ways=2, lengths=[4, 1, 3, 0])
    check(op, *inputs, **options(op, direction="bidirectional", clip=0.7))


@each_cell
def test_batch_first_in_reverse(op):
    inputs = operands(op)
    model, arguments = one_node(op, *inputs, **options(op, direction="reverse"))
    y, *states = runtime_answer(model, *arguments)
    swapped = [x.swapaxes(0, 1) if isinstance(x, np.ndarray) else x for x in inputs]
    expected = [y.transpose(2, 0, 1, 3), *(state.swapaxes(0, 1) for state in states)]
    check(op, *swapped, expected=expected, **options(op, direction="reverse", layout=1))


@pytest.mark.parametrize(
    ("op", "attributes"),
    [
        ("GRU", {"linear_before_reset": 1}),
        ("LSTM", {"input_forget": 1}),
        (
            "RNN",
            {"activations": ["ScaledTanh"], "activation_alpha": [2.0], "activation_beta": [0.5]},
        ),
        ("GRU", {"activations": ["Softsign", "Elu"]}),
        ("GRU", {"activations": ["Softplus", "ThresholdedRelu"], "activation_alpha": [0.3]}),
        (
            "LSTM",
            {
                "activations": ["HardSigmoid", "LeakyRelu", "Affine"],
                "activation_alpha": [0.3, 0.1, 0.5],
                "activation_beta": [0.4, -1.0],
            },
        ),
    ],
)
def test_one_step_needs_no_loop(op, attributes):
    fast = check(op, *operands(op, steps=1), **options(op, **attributes))
    assert "stablehlo.while" not in fast.ir()


def test_half_precision_weights_as_inputs():
    halves = [np.asarray(x, np.float16) for x in operands("GRU")[:4]]
    model, wide = one_node("GRU", *(x.astype(np.float32) for x in halves), **options("GRU"))
    expected = [y.astype(np.float16) for y in runtime_answer(model, *wide)]
    check("GRU", *halves, expected=expected, **options("GRU"))


def test_bad_operands():
    model, (x, lengths, state) = one_node("RNN", *operands("RNN", lengths=[1, 5, 2]))
    with pytest.raises(strop.InputError, match="a sequence's length is 5, but X has 4 steps"):
        assert_converts(model, (x, lengths, state), expected=[])
    model, arguments = one_node("GRU", *operands("RNN"))
    with pytest.raises(
        strop.InputError, match=r"R has the shape \[1, 5, 5\] and needs \[1, 15, 5\]"
    ):
        strop.compile(model, arguments)
    with pytest.raises(strop.ModelError, match="the attribute activations must be one of"):
        strop.compile(*one_node("RNN", *operands("RNN"), activations=["Gelu"]))


def test_a_fixed_length_of_zero_ends_in_zeros():
    x, w, r, h = randn(0, 2, 3), randn(1, 4, 3), randn(1, 4, 4), randn(1, 2, 4)
    expected = [np.zeros((0, 1, 2, 4), np.float32), np.zeros_like(h)]
    check("RNN", x, w, r, None, None, h, hidden_size=4, outputs=2, expected=expected)
