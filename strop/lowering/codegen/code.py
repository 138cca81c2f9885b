"""The emitters' vocabulary: values with operators, pointers, variables, `for` and `if`."""

from __future__ import annotations

from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import reduce
from operator import or_
from typing import Any, TypeAlias

import numpy as np

from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.dtypes import DType, bool_, int64
from strop.mhlo_builder.stablehlo.mlir import ir

from ..llvm.compiler import MINOR
from ..target import GpuTarget


@dataclass
class _Function:
    """The function being written. Constants and variables go to the top of its entry block."""

    entry: Any
    gpu: GpuTarget | None
    has_avx512: bool = False
    constants: dict[Any, Value] = field(default_factory=dict)
    parsed: dict[object, Any] = field(default_factory=dict)
    scopes: list[object] = field(default_factory=lambda: [object()])  # one per open block


_function: ContextVar[_Function] = ContextVar("function")


def parsed(text: str) -> Any:
    """Return the attribute, if the text starts with `#`, or else the type."""
    known = _function.get().parsed
    if text not in known:
        known[text] = (ir.Attribute if text[0] == "#" else ir.Type).parse(text)
    return known[text]


def _type_name(dtype: DType, lanes: int = 1) -> str:
    name = dtypes.MLIR_NAMES[dtype].removeprefix("u")  # arith's integers have no sign
    return name if lanes == 1 else f"vector<{lanes}x{name}>"


def type_of(dtype: DType, lanes: int = 1) -> Any:
    known = _function.get().parsed
    if (found := known.get((dtype, lanes))) is None:
        found = known[dtype, lanes] = parsed(_type_name(dtype, lanes))
    return found


def struct_of(dtype: DType, count: int) -> Any:
    return parsed(f"!llvm.struct<({', '.join([_type_name(dtype)] * count)})>")


def members(struct: Any, dtype: DType, count: int) -> list[Value]:
    positions = (ir.DenseI64ArrayAttr.get([n]) for n in range(count))
    parts = (operation("llvm.extractvalue", type_of(dtype), struct, position=p) for p in positions)
    return [Value(part, dtype) for part in parts]


def integer(value: int, dtype: DType = int64) -> Any:
    return ir.IntegerAttr.get(type_of(dtype), value)


def operation(name: str, result: Any, *operands: Any, **attributes: Any) -> Any:
    """Create an operation with one result type, or none, and return its result."""
    op = ir.Operation.create(name, [] if result is None else [result], operands, attributes)
    return None if result is None else op.result


def _value(name: str, dtype: DType, lanes: int, *operands: Value, **attributes: Any) -> Value:
    op = ir.Operation.create(name, [type_of(dtype, lanes)], [x.raw for x in operands], attributes)
    return Value(op.result, dtype, lanes)


def _arithmetic(
    on_floats: str, signed: str, unsigned: str = "", neutral: int | None = None
) -> Callable[[Value, Number], Value]:
    """An integer stays as it is with the `neutral` number on its right."""
    names = {"f": f"arith.{on_floats}", "i": f"arith.{signed}"}
    other = f"arith.{unsigned or signed}"

    def apply(a: Value, b: Number) -> Value:
        kind = a.dtype.kind
        if isinstance(b, int) and b == neutral and kind != "f":
            return a
        x, y = _pair(a, b)
        if kind == "f":  # a multiplication may fuse with an addition
            contract = parsed("#arith.fastmath<contract>")
            return _value(names[kind], x.dtype, x.lanes, x, y, fastmath=contract)
        return _value(names.get(kind, other), x.dtype, x.lanes, x, y)

    return apply


def _comparison(on_floats: int, signed: int, unsigned: int) -> Callable[[Value, Number], Value]:
    """The numbers are the cases of arith's CmpFPredicate and CmpIPredicate."""

    def apply(a: Value, b: Number) -> Value:
        x, y = _pair(a, b)
        name = "arith.cmpf" if x.dtype.kind == "f" else "arith.cmpi"
        predicate = {"f": on_floats, "i": signed}.get(x.dtype.kind, unsigned)
        return _value(name, bool_, x.lanes, x, y, predicate=integer(predicate))

    return apply


@dataclass(eq=False, slots=True)  # a frozen one takes three times as long to make
class Value:
    """A scalar or a vector. A scalar or a Python number combines with a vector in every lane."""

    raw: Any
    dtype: DType
    lanes: int = 1

    __add__ = __radd__ = _arithmetic("addf", "addi", neutral=0)
    __mul__ = __rmul__ = _arithmetic("mulf", "muli", neutral=1)
    __sub__ = _arithmetic("subf", "subi", neutral=0)
    __truediv__ = _arithmetic("divf", "divsi", "divui")
    __mod__ = _arithmetic("remf", "remsi", "remui")
    __and__, __or__ = _arithmetic("", "andi"), _arithmetic("", "ori")
    __xor__ = _arithmetic("", "xori")
    __lshift__, __rshift__ = _arithmetic("", "shli"), _arithmetic("", "shrsi", "shrui")
    __lt__, __le__ = _comparison(4, 2, 6), _comparison(5, 3, 7)
    __gt__, __ge__ = _comparison(2, 4, 8), _comparison(3, 5, 9)
    equals = _comparison(1, 0, 0)

    def __rsub__(self, other: float) -> Value:
        return constant(other, self.dtype) - self

    def __rtruediv__(self, other: float) -> Value:
        return constant(other, self.dtype) / self

    def __neg__(self) -> Value:
        return self.apply("arith.negf") if self.dtype.kind == "f" else 0 - self

    def __invert__(self) -> Value:
        return self ^ constant(~np.zeros((), self.dtype), self.dtype)

    def __bool__(self) -> bool:
        raise TypeError("a value is not known until the code runs; use when() or select()")

    def apply(
        self, name: str, *others: Value, dtype: DType | None = None, **attributes: Any
    ) -> Value:
        """Apply an operation that works lane by lane."""
        dtype = self.dtype if dtype is None else dtype
        return _value(name, dtype, self.lanes, self, *others, **attributes)

    def forbid_fusing(self) -> None:
        """If this is a product, keep it from becoming part of a multiply-add."""
        if isinstance(self.raw, ir.OpResult) and self.raw.owner.name == "arith.mulf":
            self.raw.owner.attributes["fastmath"] = parsed("#arith.fastmath<none>")

    def instruction(self, name: str) -> Value:
        """Apply an LLVM intrinsic that every target has, such as "sqrt" or "floor"."""
        # Not the math dialect's: on the way to a GPU those become calls to a vendor's library.
        return Value(intrinsic(name, self.raw.type, self.raw), self.dtype, self.lanes)

    def __abs__(self) -> Value:
        return self.instruction("fabs") if self.dtype.kind == "f" else greatest(self, -self)

    def spread(self, lanes: int) -> Value:
        return self if lanes == self.lanes else _value("vector.broadcast", self.dtype, lanes, self)

    def bits_as(self, dtype: DType) -> Value:
        if _type_name(dtype) == _type_name(self.dtype):
            return Value(self.raw, dtype, self.lanes)
        return self.apply("arith.bitcast", dtype=dtype)

    def to(self, dtype: DType) -> Value:
        """Convert as C does. A float that is out of an integer's range gives some fixed value."""
        old = self.dtype
        if dtype == old:
            return self
        if dtype == bool_:
            return ~self.equals(0)
        wider = dtype.itemsize > old.itemsize or old == bool_
        if old.kind == "f" and dtype.kind == "f":
            return self.apply("arith.extf" if wider else "arith.truncf", dtype=dtype)
        if dtype.kind == "f":
            return self.apply("arith.sitofp" if old.kind == "i" else "arith.uitofp", dtype=dtype)
        if old.kind == "f":
            if dtype.itemsize < 4 or dtype == dtypes.uint32:  # so that it wraps, as on hardware
                return self.to(dtypes.int32 if dtype.itemsize < 4 else int64).to(dtype)
            name = "arith.fptosi" if dtype.kind == "i" else "arith.fptoui"
            return self.apply(name, dtype=dtype).apply("llvm.freeze")
        if wider:
            return self.apply("arith.extsi" if old.kind == "i" else "arith.extui", dtype=dtype)
        if dtype.itemsize == old.itemsize:
            return self.bits_as(dtype)
        return self.apply("arith.trunci", dtype=dtype)

    def lane(self, number: int) -> Value:
        if self.lanes == 1:
            return self
        position = ir.DenseI64ArrayAttr.get([number])
        return _value("vector.extract", self.dtype, 1, self, static_position=position)

    def part(self, start: int, lanes: int) -> Value:
        return self.lane(start) if lanes == 1 else self.shuffled(range(start, start + lanes))

    def shuffled(self, picked: Sequence[int], other: Value | None = None) -> Value:
        """Return these lanes, counting on through those of `other`."""
        mask, other = ir.DenseI64ArrayAttr.get(list(picked)), self if other is None else other
        return _value("vector.shuffle", self.dtype, len(picked), self, other, mask=mask)

    def bitmask(self) -> Value:
        """Return an int64 with a bit for each of a mask's lanes, of which there are under 64."""
        bits = operation("llvm.bitcast", parsed(f"i{self.lanes}"), self.raw)
        return Value(operation("arith.extui", type_of(int64), bits), int64)

    def hidden(self) -> Value:
        """Return the same mask or int64, of which LLVM then knows nothing."""
        text = {"asm_string": ir.StringAttr.get(""), "constraints": ir.StringAttr.get("=r,0")}
        if self.dtype == int64:
            return Value(operation("llvm.inline_asm", self.raw.type, self.raw, **text), int64)
        bits = operation("arith.trunci", parsed(f"i{self.lanes}"), self.bitmask().hidden().raw)
        return Value(operation("llvm.bitcast", self.raw.type, bits), bool_, self.lanes)

    def bit_length(self) -> Value:
        """Return, as an int64, how many bits an unsigned integer needs."""
        zeros = intrinsic("ctlz", self.raw.type, self.raw, constant(False, bool_).raw)
        return 8 * self.dtype.itemsize - Value(zeros, self.dtype, self.lanes).to(int64)

    def any(self) -> Value:
        if self.lanes == 1 or not on_cpu():  # a GPU's lanes are registers of their own
            return reduce(or_, map(self.lane, range(self.lanes)))
        return _value("vector.reduction", bool_, 1, self, kind=parsed("#vector.kind<or>"))


Number: TypeAlias = Value | float


def constant(value: Any, dtype: DType = int64) -> Value:
    """Return a number as a scalar, or a sequence of them as a vector."""
    known = _function.get().constants
    if type(value) is not int:
        return _constant(np.asarray(value, dtype))
    if (found := known.get((dtype, value))) is None:
        wrapped = (value + 2**63) % 2**64 - 2**63 if dtype == int64 else value
        found = known[dtype, value] = _constant(np.asarray(wrapped, dtype))
    return found


def _constant(array: np.ndarray) -> Value:
    dtype, function = array.dtype, _function.get()
    if (key := (dtype, array.tobytes())) not in function.constants:
        result = type_of(dtype, array.size)
        if array.size > 1:
            attribute = ir.DenseElementsAttr.get(array.view(f"u{dtype.itemsize}"), type=result)
        elif dtype.kind == "f":
            attribute = ir.FloatAttr.get(result, array.item())
        else:
            attribute = ir.IntegerAttr.get(result, array.view(f"i{dtype.itemsize}").item())
        with ir.InsertionPoint.at_block_begin(function.entry):
            raw = operation("arith.constant", result, value=attribute)
        function.constants[key] = Value(raw, dtype, array.size)
    return function.constants[key]


def alike(*numbers: Number) -> list[Value]:
    """Return the numbers as values of one type and one number of lanes."""
    values = [x for x in numbers if isinstance(x, Value)]
    dtype, lanes = values[0].dtype if values else int64, max((x.lanes for x in values), default=1)
    return [(x if isinstance(x, Value) else constant(x, dtype)).spread(lanes) for x in numbers]


def _pair(a: Value, b: Number) -> tuple[Value, Value]:
    """Like `alike`, and much quicker."""
    b = b if isinstance(b, Value) else constant(b, a.dtype)
    if a.lanes == b.lanes:
        return a, b
    return (a.spread(b.lanes), b) if a.lanes < b.lanes else (a, b.spread(a.lanes))


def from_lanes(scalars: Sequence[Value]) -> Value:
    if len(scalars) == 1:
        return scalars[0]
    return _value("vector.from_elements", scalars[0].dtype, len(scalars), *scalars)


def select(condition: Value, a: Number, b: Number) -> Value:
    x, y = alike(a, b)
    lanes = max(x.lanes, condition.lanes)
    return _value("arith.select", x.dtype, lanes, condition, x.spread(lanes), y.spread(lanes))


def least(a: Value, b: Number) -> Value:
    """Return the smaller number, and `a` if either is NaN. That is one instruction."""
    return _extreme("min", a, b) if a.dtype.kind in "iu" else select(a > b, b, a)


def greatest(a: Value, b: Number) -> Value:
    """Return the larger number, and `a` if either is NaN."""
    return _extreme("max", a, b) if a.dtype.kind in "iu" else select(a < b, b, a)


def _extreme(which: str, a: Value, b: Number) -> Value:
    x, y = _pair(a, b)
    return x.apply(f"arith.{which}{'si' if x.dtype.kind == 'i' else 'ui'}", y)


class Variable:
    """A value that loops and branches may change. LLVM keeps it in a register."""

    def __init__(self, initial: Value, *, in_memory: bool = False) -> None:
        """With `in_memory`, it leaves the registers to an inner loop's values."""
        self._like, self._kind = initial, {"volatile_": ir.UnitAttr.get()} if in_memory else {}
        self._slot = _allocate(initial.raw.type, 1)
        self.set(initial)

    def get(self) -> Value:
        like = self._like
        raw = operation("llvm.load", like.raw.type, self._slot, **self._kind)
        return Value(raw, like.dtype, like.lanes)

    def set(self, value: Value) -> None:
        operation("llvm.store", None, value.spread(self._like.lanes).raw, self._slot, **self._kind)


def _allocate(element: Any, count: int) -> Any:
    with ir.InsertionPoint.at_block_begin(_function.get().entry):
        amount = operation("arith.constant", type_of(int64), value=integer(count))
        return operation(
            "llvm.alloca", parsed("!llvm.ptr"), amount, elem_type=ir.TypeAttr.get(element)
        )


def stack_words(count: int) -> Any:
    """Return the address of so many 64-bit words that live until the function returns."""
    return _allocate(type_of(int64), count)


class ValueCache:
    """Values by key. One that was made inside a loop or a branch is forgotten when that ends."""

    def __init__(self) -> None:
        self._entries: dict[object, tuple[Value, object]] = {}

    def get(self, key: object, make: Callable[[], Value]) -> Value:
        scopes = _function.get().scopes
        if (entry := self._entries.get(key)) is None or entry[1] not in scopes:
            entry = self._entries[key] = make(), scopes[-1]
        return entry[0]


@contextmanager
def _inside(block: Any, end: str | None = "scf.yield") -> Iterator[None]:
    scopes = _function.get().scopes
    scopes.append(object())
    with ir.InsertionPoint(block):
        yield
        if end:
            operation(end, None)
    scopes.pop()


def loop(start: Number, stop: Number, step: Number = 1) -> Iterator[Value]:
    """Emit a `for` loop around what the Python loop's body emits."""
    operands = [x.raw for x in alike(start, stop, step)]
    region = ir.Operation.create("scf.for", [], operands, regions=1).regions[0]
    body = region.blocks.append(type_of(int64))
    with _inside(body):
        yield Value(body.arguments[0], int64)


@contextmanager
def while_(condition: Callable[[], Value]) -> Iterator[None]:
    """Emit a `while` loop around what the block emits."""
    test, body = (r.blocks.append() for r in ir.Operation.create("scf.while", regions=2).regions)
    with _inside(test, end=None):
        operation("scf.condition", None, condition().raw)
    with _inside(body):
        yield


@contextmanager
def when(condition: Value) -> Iterator[None]:
    """Emit an `if` around what the block emits."""
    branch = ir.Operation.create("scf.if", [], [condition.raw], regions=2)
    with _inside(branch.regions[0].blocks.append()):
        yield


def definition(kind: str, name: str, **attributes: str) -> Any:
    """Create an operation with a name and a region, from its attributes as MLIR prints them."""
    named = {key: ir.Attribute.parse(text) for key, text in attributes.items()}
    named["sym_name"] = ir.StringAttr.get(name)
    return ir.Operation.create(kind, attributes=named, regions=1)


@contextmanager
def function_body(
    op: Any, parameters: Sequence[str], end: str | None, gpu: GpuTarget | None = None
) -> Iterator[Sequence[Any]]:
    """Emit the body of a function operation, and give its raw arguments."""
    entry = op.regions[0].blocks.append(*map(ir.Type.parse, parameters))
    token = _function.set(_Function(entry, gpu))
    try:
        with ir.InsertionPoint(entry):
            yield entry.arguments
            if end:
                operation(end, None)
    finally:
        _function.reset(token)


def function(
    name: str,
    parameters: Sequence[str],
    *,
    exported: bool = False,
    result: str = "void",
    is_cold: bool = False,
    is_minor: bool = False,
) -> AbstractContextManager[Sequence[Any]]:
    """Emit a CPU function. The body of one with a result ends with its own `llvm.return`.

    LLVM spends no time on optimizing one that `is_cold`, and little on one that `is_minor`.
    """
    op = definition(
        "llvm.func",
        name,
        function_type=f"!llvm.func<{result} ({', '.join(parameters)})>",
        linkage=f"#llvm.linkage<{'external' if exported else 'internal'}>",
        no_unwind="unit",
        no_inline="unit",
        **{"optimize_none": "unit"} if is_cold else {},
        **{"passthrough": f'["{MINOR}"]'} if is_minor else {},
    )
    return function_body(op, parameters, "llvm.return" if result == "void" else None)


def declare(name: str) -> None:
    """Let the module take the address of a function that is defined elsewhere."""
    definition("llvm.func", name, function_type="!llvm.func<void (...)>")


def export(function: Any) -> Any:
    """Let other modules call a function, and declare it here."""
    function.attributes["linkage"] = ir.Attribute.parse("#llvm.linkage<external>")
    attributes = {key: function.attributes[key] for key in ("sym_name", "function_type")}
    return ir.Operation.create("llvm.func", attributes=attributes, regions=1)


def current_function() -> Any:
    return _function.get().entry.owner


def constant_data(name: str, array: np.ndarray) -> Any:
    """Put an array's bytes into the module, and return their address."""
    with ir.InsertionPoint(current_function()):
        data = definition(
            "llvm.mlir.global",
            name,
            global_type=f"!llvm.array<{array.nbytes} x i8>",
            linkage="#llvm.linkage<internal>",
            constant="unit",
            alignment=f"{array.itemsize} : i64",
        )
        data.attributes["value"] = ir.StringAttr.get(array.tobytes())
    return address_of(name)


def on_cpu() -> bool:
    return _function.get().gpu is None


def current_gpu() -> GpuTarget:
    gpu = _function.get().gpu
    assert gpu is not None
    return gpu


def note_features(features: Container[str]) -> None:
    """Say what the CPU has that the current function is for."""
    _function.get().has_avx512 = "avx512f" in features


def has_avx512() -> bool:
    return _function.get().has_avx512


def call(address: Any, *arguments: Any, result: Any = None, **attributes: Any) -> Any:
    attributes |= _call_attributes(1 + len(arguments))
    return operation("llvm.call", result, address, *arguments, **attributes)


def intrinsic(name: str, result: Any, *arguments: Any) -> Any:
    attributes = {"intrin": ir.StringAttr.get(f"llvm.{name}"), **_call_attributes(len(arguments))}
    return operation("llvm.call_intrinsic", result, *arguments, **attributes)


def _call_attributes(operands: int) -> dict[str, Any]:
    return {
        "operandSegmentSizes": ir.DenseI32ArrayAttr.get([operands, 0]),
        "op_bundle_sizes": ir.DenseI32ArrayAttr.get([]),
    }


def address_of(name: str, kind: str = "!llvm.ptr") -> Any:
    return operation(
        "llvm.mlir.addressof", parsed(kind), global_name=ir.FlatSymbolRefAttr.get(name)
    )
