"""Rewrite a finished kernel in what both LLVM's SPIR-V back end and the device have.

That back end miscompiles or aborts on much vector code, and on arithmetic of bools. A GPU computes
lane by lane anyway, so here only loads and stores stay vectors. A float that the device lacks
becomes an integer with its bits, and its arithmetic becomes calls of `soft_floats`.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np

from strop.mhlo_builder.core.dtypes import MLIR_NAMES, DType, bool_, int32, int64
from strop.mhlo_builder.stablehlo.mlir import ir

from ..codegen import code, soft_floats
from ..codegen.arguments import WORD
from ..codegen.code import Value, operation, type_of
from ..codegen.pointer import Pointer
from ..codegen.soft_floats import Format

_DTYPES = {name: dtype for dtype, name in MLIR_NAMES.items()}
_WIDTHS = 2, 4, 8, 16  # of the vectors that memory takes
_NOT_ON_BOOLS = "arith.cmpi", "arith.addi", "arith.subi", "arith.muli"
_ROUTINES: dict[str, Callable[..., Value]] = {
    "arith.addf": soft_floats.add,
    "arith.subf": soft_floats.subtract,
    "arith.mulf": soft_floats.multiply,
    "arith.divf": soft_floats.divide,
    "arith.negf": soft_floats.negate,
    "arith.cmpf": soft_floats.compare,
    "arith.sitofp": partial(soft_floats.from_integer, True),
    "arith.uitofp": partial(soft_floats.from_integer, False),
    "arith.fptosi": soft_floats.to_integer,
    "arith.fptoui": soft_floats.to_integer,
    "llvm.fabs": soft_floats.absolute,
    "llvm.sqrt": soft_floats.square_root,
    **{f"llvm.{x}": partial(soft_floats.whole, x) for x in ("floor", "ceil", "roundeven")},
}


def legalize() -> None:
    """Rewrite the current function."""
    _Legalizer(code.current_gpu().lacking).run()
    # The back end would join a truncation and a later extension into a mask of the wrong width.
    for op in _operations():
        if op.name == "arith.trunci":
            with ir.InsertionPoint.after(op):
                frozen = operation("llvm.freeze", op.result.type, op.result)
            op.result.replace_all_uses_except(frozen, frozen.owner.operation)


def _operations() -> list[Any]:
    return [*_in_order(code.current_function().regions[0].blocks[0])]


def _in_order(block: Any) -> Iterator[Any]:
    for op in [each.operation for each in block.operations]:
        yield op
        for region in op.regions:
            for inner in region.blocks:
                yield from _in_order(inner)


def _shape(kind: Any) -> tuple[DType | None, int]:
    """Return a type's element type, which is None for an address, and its lanes."""
    if isinstance(kind, ir.VectorType):
        return _DTYPES[str(kind.element_type)], kind.shape[0]
    return _DTYPES.get(str(kind)), 1


class _Legalizer:
    def __init__(self, lacking: Sequence[DType]) -> None:
        self._lacking = frozenset(lacking)
        self._lanes: dict[Any, list[Any]] = {}  # what stands for each value of an illegal type

    def run(self) -> None:
        replaced = []
        for op in _operations():
            if self._is_legal(op):
                continue
            with ir.InsertionPoint(op):
                lanes = self._rewritten(op)
            if op.results and len(lanes) == 1 and lanes[0].type == op.result.type:
                op.result.replace_all_uses_with(lanes[0])
            elif op.results:
                self._lanes[op.result] = lanes
            replaced.append(op)
        for op in reversed(replaced):
            op.erase()

    def _is_legal(self, op: Any) -> bool:
        types = [x.type for x in (*op.operands, *op.results)]
        if op.name in ("llvm.alloca", "llvm.getelementptr"):
            types = [op.attributes["elem_type"].value]
        elif op.name in _NOT_ON_BOOLS and _shape(types[0])[0] == bool_:
            return False
        return all(n == 1 and dtype not in self._lacking for dtype, n in map(_shape, types))

    def _held(self, dtype: DType | None) -> DType:
        """Return the type that holds an element."""
        assert dtype is not None
        return np.dtype(f"i{dtype.itemsize}") if dtype in self._lacking else dtype

    def _rewritten(self, op: Any) -> list[Any]:
        """Emit what the operation does, and return its result's lanes."""
        operands = [self._lanes.get(x, [x]) for x in op.operands]
        attributes = {name: op.attributes[name] for name in op.attributes}
        typed = attributes["elem_type"].value if "elem_type" in attributes else None
        dtype, count = _shape(typed or (op.results or op.operands)[0].type)
        held = self._held(dtype)
        match op.name:
            case "arith.constant":
                numbers = [*attributes["value"]] if count > 1 else [attributes["value"].value]
                return [_constant(x) for x in np.array(numbers).astype(dtype).view(held)]
            case "vector.broadcast":
                return operands[0] * count
            case "vector.from_elements":
                return [lane for (lane,) in operands]
            case "vector.extract":
                return [operands[0][attributes["static_position"][0]]]
            case "vector.shuffle":
                return [(operands[0] + operands[1])[n] for n in attributes["mask"]]
            case "llvm.alloca" | "llvm.getelementptr":  # each lane of a variable gets its own
                attributes["elem_type"] = ir.TypeAttr.get(type_of(held))
                kind = op.result.type
                return [operation(op.name, kind, *op.operands, **attributes) for _ in range(count)]
            case "llvm.load":
                return _load(operands[0], held, count, attributes)
            case "llvm.store":
                _store(operands[1], [Value(x, held) for x in operands[0]], attributes)
                return []
        types = [_shape(x.type)[0] for x in (*op.operands, op.result)]
        by_lane = zip(*(lanes * (count // len(lanes)) for lanes in operands), strict=True)
        return [self._scalar(op.name, types, lane, attributes).raw for lane in by_lane]

    def _scalar(
        self, name: str, types: Sequence[Any], raws: Sequence[Any], attributes: dict[str, Any]
    ) -> Value:
        """Emit one lane of an operation. `types` are its operands' and then its result's."""
        *given, result = types
        first, *others = (Value(x, self._held(t)) for x, t in zip(raws, given, strict=True))
        if name in _NOT_ON_BOOLS and first.dtype == bool_:
            wide = [x.to(int32) for x in (first, *others)]
            if name == "arith.cmpi":
                return wide[0].apply(name, wide[1], dtype=bool_, **attributes)
            return (wide[0].apply(name, wide[1]) & 1).to(bool_)
        if not self._lacking.isdisjoint(types):
            what = attributes["intrin"].value if "intrin" in attributes else name
            if name in ("arith.extf", "arith.truncf"):
                routine = partial(soft_floats.convert, Format(given[0]), Format(result))
                bits = _call(f"{given[0]}_to_{result}", routine, _word(first))
                return bits.to(np.dtype(f"i{result.itemsize}")).bits_as(self._held(result))
            if what in _ROUTINES:
                word = first.to(int64) if name == "arith.sitofp" else _word(first)
                bits = _call(what.partition(".")[2], _ROUTINES[what], word, *others)
                if name == "arith.cmpf":
                    bits &= attributes["predicate"].value
                return bits.to(self._held(result))
        return first.apply(name, *others, dtype=self._held(result), **attributes)


def _constant(number: np.generic) -> Any:
    return operation(
        "arith.constant",
        kind := type_of(number.dtype),
        value=(ir.FloatAttr if number.dtype.kind == "f" else ir.IntegerAttr).get(
            kind, number.item()
        ),
    )


def _word(x: Value) -> Value:
    """Return a value's bits."""
    return (
        x.to(int64) if x.dtype == bool_ else x.bits_as(np.dtype(f"u{x.dtype.itemsize}")).to(int64)
    )


def _call(name: str, routine: Callable[..., Value], *words: Value) -> Value:
    """Call a routine, which the module gets once."""
    caller, name = code.current_function(), f"strop_soft_{name}"
    if name not in ir.SymbolTable(caller.operation.parent):
        with (
            ir.InsertionPoint(caller),
            code.function(name, [WORD] * len(words), result=WORD) as raws,
        ):
            operation("llvm.return", None, routine(*(Value(x, int64) for x in raws)).raw)
    raws = [x.raw for x in words]
    return Value(code.call(code.address_of(name), *raws, result=type_of(int64)), int64)


def _each_lane(addresses: Sequence[Any], dtype: DType, count: int) -> Sequence[Any]:
    """A variable has an address for each lane already."""
    if len(addresses) == count:
        return addresses
    return [(Pointer(addresses[0], dtype) + lane).raw for lane in range(count)]


def _load(addresses: Sequence[Any], dtype: DType, count: int, attributes: Any) -> list[Any]:
    if len(addresses) == 1 and count in _WIDTHS:
        raw = operation("llvm.load", type_of(dtype, count), *addresses, **attributes)
        return [Value(raw, dtype, count).lane(lane).raw for lane in range(count)]
    return [operation("llvm.load", type_of(dtype), x) for x in _each_lane(addresses, dtype, count)]


def _store(addresses: Sequence[Any], lanes: Sequence[Value], attributes: Any) -> None:
    if len(addresses) == 1 and len(lanes) in _WIDTHS:
        operation("llvm.store", None, code.from_lanes(lanes).raw, *addresses, **attributes)
        return
    for lane, address in zip(lanes, _each_lane(addresses, lanes[0].dtype, len(lanes)), strict=True):
        operation("llvm.store", None, lane.raw, address)
