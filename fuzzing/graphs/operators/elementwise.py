"""Operators on each element alone."""

from ..data import bounded, no_nan, tame
from ..draft import Draft, Value, most, require
from ..graph import Domain, Rounding

EXACT, RELATIVE, ABSOLUTE = Rounding
# The kinds of type, PyTorch's and ONNX's spellings, and what an answer depends on.
Row = tuple[str, str | None, str | None, Rounding, Domain | None]

_UNARY: list[Row] = [
    ("fi", "-{x}", "Neg({x})", EXACT, None),
    ("fiu", "{x}.abs()", "Abs({x})", EXACT, None),
    ("fi", "{x}.relu()", "Relu({x})", EXACT, None),
    ("fi", "{x}.sign()", "Sign({x})", EXACT, None),
    ("f", "{x}.floor()", "Floor({x})", EXACT, None),
    ("f", "{x}.ceil()", "Ceil({x})", EXACT, None),
    ("f", "{x}.round()", "Round({x})", EXACT, None),
    ("f", "{x}.trunc()", "Identity({x})", EXACT, None),
    ("f", "{x}.frac()", "Shrink({x}, bias=0.25)", RELATIVE, no_nan),
    ("f", "{x}.isnan()", "IsNaN({x})", EXACT, None),
    ("f", "{x}.isinf()", "IsInf({x}, detect_negative=0)", EXACT, None),
    ("f", "{x}.nan_to_num(0.5, 2.0, -2.0)", "ThresholdedRelu({x}, alpha=0.5)", EXACT, None),
    ("iu", "~{x}", "BitwiseNot({x})", EXACT, None),
    ("b", "{x}.logical_not()", "Not({x})", EXACT, None),
    ("f", "{x}.exp()", "Exp({x})", RELATIVE, None),
    ("f", "{x}.log()", "Log({x})", ABSOLUTE, None),
    ("f", "{x}.abs().log1p()", "Log(Abs({x}))", ABSOLUTE, None),
    ("f", "{x}.abs().sqrt()", "Sqrt(Abs({x}))", RELATIVE, None),
    ("f", "{x}.rsqrt()", "Reciprocal(Sqrt({x}))", RELATIVE, None),
    ("f", "{x}.reciprocal()", "Reciprocal({x})", RELATIVE, None),
    ("f", "{x}.sin()", "Sin({x})", ABSOLUTE, None),
    ("f", "{x}.cos()", "Cos({x})", ABSOLUTE, None),
    ("f", "{x}.atan()", "Atan({x})", RELATIVE, None),
    ("f", "{x}.expm1()", "Sinh({x})", RELATIVE, None),
    ("f", "{x}.erf()", "Erf({x})", ABSOLUTE, None),
    ("f", "{x}.tanh()", "Tanh({x})", ABSOLUTE, None),
    ("f", "{x}.sigmoid()", "Sigmoid({x})", ABSOLUTE, None),
    ("f", "F.gelu({x})", "Gelu({x})", ABSOLUTE, bounded),
    ("f", "F.gelu({x}, approximate='tanh')", "Gelu({x}, approximate='tanh')", ABSOLUTE, bounded),
    ("f", "F.silu({x})", "Mul({x}, Sigmoid({x}))", ABSOLUTE, bounded),
    ("f", "F.softplus({x})", "Softplus({x})", ABSOLUTE, None),
    ("f", "F.elu({x}, 0.5)", "Elu({x}, alpha=0.5)", ABSOLUTE, None),
    ("f", "F.leaky_relu({x}, 0.25)", "LeakyRelu({x}, alpha=0.25)", RELATIVE, None),
    ("f", "F.hardswish({x})", "HardSwish({x})", ABSOLUTE, bounded),
    ("f", "F.hardsigmoid({x})", "HardSigmoid({x})", ABSOLUTE, no_nan),
]
_BINARY: list[Row] = [
    *[("fiu", "{x} + {y}", "Add({x}, {y})", RELATIVE, None)] * 4,
    *[("fiu", "{x} - {y}", "Sub({x}, {y})", RELATIVE, None)] * 2,
    *[("fiu", "{x} * {y}", "Mul({x}, {y})", RELATIVE, None)] * 4,
    ("f", "{x} / {y}", "Div({x}, {y})", RELATIVE, None),
    ("f", "torch.add({x}, {y}, alpha=3)", "Sum({x}, {y}, {x})", RELATIVE, bounded),
    ("f", "torch.atan2({x}, {y})", "Mean({x}, {x})", RELATIVE, bounded),
    ("f", "{x}.abs() ** {y}", "Pow(Abs({x}), {y})", RELATIVE, None),
    ("f", "torch.lerp({x}, {y}, 0.25)", "PRelu(Add({x}, {y}), {y})", RELATIVE, bounded),
    ("fiu", "torch.maximum({x}, {y})", "Max({x}, {y})", EXACT, None),
    ("fiu", "torch.minimum({x}, {y})", "Min({x}, {y})", EXACT, None),
    ("fiu", "{x} < {y}", "Less({x}, {y})", EXACT, None),
    ("fiu", "{x} >= {y}", "GreaterOrEqual({x}, {y})", EXACT, None),
    ("fiub", "{x} == {y}", "Equal({x}, {y})", EXACT, None),
    ("iu", "{x} & {y}", "BitwiseAnd({x}, {y})", EXACT, None),
    ("iu", "{x} ^ {y}", "BitwiseXor({x}, {y})", EXACT, None),
    (
        "u",
        "{x} << ({y} & 7)",
        "BitShift({x}, BitwiseAnd({y}, CastLike(7, {y})), direction='RIGHT')",
        EXACT,
        None,
    ),
    ("iu", "{x} % ({y} | 1)", "Div({x}, BitwiseOr({y}, CastLike(1, {y})))", EXACT, tame),
    ("b", "{x} | {y}", "Or({x}, {y})", EXACT, None),
    ("b", "torch.logical_xor({x}, {y})", "And({x}, {y})", EXACT, None),
]
_WITH_NUMBER: list[Row] = [
    ("fiu", "{x} + {y}", "Add({y}, {x})", RELATIVE, None),
    ("fiu", "{y} - {x}", "Sub({y}, {x})", RELATIVE, None),
    ("fiu", "{x} * {y}", "Mul({x}, {y})", RELATIVE, None),
    ("fiu", "{x} / {y}", "Div({x}, {y})", RELATIVE, tame),
    ("fiu", "{x} % {y}", "Mod({x}, {y}, fmod=1)", RELATIVE, tame),
    ("iu", "torch.div({x}, {y}, rounding_mode='floor')", "Mod({x}, {y})", EXACT, tame),
    ("fiu", "{x} > {y}", "Greater({x}, {y})", EXACT, None),
    ("fiu", "{x}.clamp(max={y})", "Clip({x}, None, {y})", EXACT, None),
    ("f", "{x} ** {y}", "Pow({x}, {y})", RELATIVE, bounded),
]


def _row(g: Draft, rows: list[Row]) -> tuple[Row, Value]:
    """Mostly one that suits the operand's type. PyTorch promotes many that do not."""
    x = g.pick(ranks=range(7))
    row = g.one(*(row for row in rows if x.kind in row[0] or g.chance(0.1)))
    if x.kind in row[0] or (not g.is_onnx and g.chance()):
        return row, x
    return row, g.cast(x, g.dtype(row[0]))


def _add(g: Draft, row: Row, **operands: object) -> None:
    torch, onnx = (code and code.format(**operands) for code in row[1:3])
    g.add(torch, onnx, *row[3:])


def unary(g: Draft) -> None:
    row, x = _row(g, _UNARY)
    if g.is_onnx and x.dtype.itemsize == 8:  # the references do these partly in float32
        require(not str(row[2]).startswith(("Hard", "Gelu", "Erf")))
    _add(g, row, x=x)


def binary(g: Draft) -> None:
    row, x = _row(g, _BINARY)
    shape = [g.size(9) if size == 1 and g.chance(0.2) else size for size in x.shape]
    require(most(*shape) <= g.limit)
    y = g.partner(shape, x.dtype if g.is_onnx or g.chance(0.8) else g.dtype())
    x, y = (x, y) if g.chance(0.7) else (y, x)
    _add(g, row, x=x, y=y)


def with_number(g: Draft) -> None:
    row, x = _row(g, _WITH_NUMBER)
    number = g.one(1, 2, 3, -1, -2, 7, *([0.5, -0.5, 1.5, 0] if x.kind == "f" else []))
    _add(g, row, x=x, y=f"({g.scalar(number, x)})")


def cast(g: Draft) -> None:
    x, dtype = g.pick(ranks=range(7)), g.dtype(g.one("f", "fiub", "iub"))
    require(dtype != x.dtype)
    g.cast(x, dtype)


def mask(g: Draft, x: Value) -> Value:
    """Return booleans that broadcast to the value's shape."""
    if x.kind == "b" or g.chance(0.3):
        return g.partner(x.shape, g.known("bool"))
    y, zero = g.partner(x.shape, x.dtype), g.scalar(0, x)
    return g.add(f"{y} > {zero}", f"Greater({y}, {zero})")


def where(g: Draft) -> None:
    x = g.pick(ranks=range(7))
    condition, y = mask(g, x), g.partner(x.shape, x.dtype)
    hidden = "float('-inf')" if x.kind == "f" else 1
    torch = g.one(f"torch.where({condition}, {x}, {y})", f"{x}.masked_fill({condition}, {hidden})")
    g.add(torch, f"Where({condition}, {x}, {y})")


def positions(g: Draft) -> None:
    """Combine a value with the positions along its last axis."""
    x = g.pick("fi")
    onnx = f"Range(0, Gather(Shape({x}), -1), 1)"
    ramp = g.cast(g.add(f"torch.arange({x}.size(-1))", onnx), x.dtype)
    g.add(f"{x} + {ramp}", f"Add({x}, {ramp})", RELATIVE)


def from_weights(g: Draft) -> None:
    """Add work that needs no input, which later steps may go on with."""
    x = g.pick("fiu")
    w = g.weight([size if isinstance(size, int) else 1 for size in x.shape], x.dtype)
    g.add(f"{w} + {w}", f"Add({w}, {w})", RELATIVE)
    g.attempt(g.one(unary, with_number, binary, cast, where))
    y = g.cast(g.values[-1], x.dtype)
    g.add(f"{x} * {y}", f"Mul({x}, {y})", RELATIVE)


def quantize(g: Draft) -> None:
    x = g.cast(g.pick(), g.known("float32"))
    zero = g.weight([], g.one("int8", "uint8"), lambda *_: 3)
    torch = f"({x} * 16 + 3).round().clamp(0, 255).to(torch.uint8)"
    onnx = f"DequantizeLinear(QuantizeLinear({x}, 0.0625, {zero}), 0.0625, {zero})"
    g.add(torch, onnx, RELATIVE, tame)


SHARES = {
    unary: 12,
    binary: 14,
    with_number: 5,
    cast: 4,
    where: 3,
    positions: 1,
    from_weights: 2,
    quantize: 1,
}
