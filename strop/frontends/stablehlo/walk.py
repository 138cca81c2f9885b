"""Convert a block's operations in turn, and check each result against the module's type for it."""

from collections.abc import Iterator, Sequence
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters import registry
from strop.converters.registry import Converter
from strop.errors import ModelError, StropError, UnsupportedError
from strop.mhlo_builder import Tensor
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.errors import NeedsExample
from strop.mhlo_builder.core.opcodes import Op
from strop.mhlo_builder.stablehlo.reader import Type

from ..refusals import NO_CONVERTER, UNKNOWN, Refusals, converting, is_unknown
from .control import CONTROL, BoundRegion
from .graph import HloBlock, HloOperation


class _Incomplete(Exception):
    """A region's results depend on a refused operation."""


class StablehloWalk:
    def __init__(self, main: HloBlock) -> None:
        """Refuse at once all that has no converter, whether or not the walk will get there."""
        self.refusals, self._main = Refusals(), main
        self._values: dict[int, Any] = {}
        for op in every_operation(main, set()):
            if op.problem or not (op.callee or op.node.schema in CONTROL or _converter(op)):
                self.refusals.add(op, op.node, op.problem or NO_CONVERTER)
        self._missing = set(self.refusals.reasons())

    def module(self, inputs: Sequence[Tensor]) -> list[Tensor]:
        """Return the entry function's results, or raise all the refusals."""
        try:
            results = self._block(self._main, inputs)
        except (StropError, NeedsExample):
            if not self.refusals:  # or else one may be the cause
                raise
        self.refusals.raise_any()
        return results

    def _block(self, block: HloBlock, arguments: Sequence[Any]) -> list[Any]:
        values = self._values
        values.update(zip(block.arguments, arguments, strict=True))
        for op in block.operations:
            operands = [values[operand] for operand in op.operands]
            values.update(zip(op.results, self._operation(op, operands), strict=True))
        return [values[result] for result in block.results]

    def _operation(self, op: HloOperation, operands: Sequence[Any]) -> Sequence[Any]:
        if op.callee and not _converter(op):
            return self._block(op.callee, operands)
        if op not in self._missing and not is_unknown(operands):
            try:
                with converting(op.node):
                    return self._apply(op, operands)
            except UnsupportedError as error:
                self.refusals.add(op, op.node, str(error))
            except _Incomplete:
                pass
        return [*map(_stand_in, op.types)]

    def _region(self, block: HloBlock, arguments: Sequence[Tensor]) -> list[Tensor]:
        if is_unknown(results := self._block(block, arguments)):
            raise _Incomplete
        return results

    def _apply(self, op: HloOperation, operands: Sequence[Tensor]) -> list[Tensor]:
        arguments = [*operands, *(BoundRegion(block, self._region) for block in op.regions)]
        if converter := _converter(op):
            result = _call(converter, op, arguments)
        else:
            result = CONTROL[op.node.schema](*arguments)
        results = [] if result is None else [result] if isinstance(result, Tensor) else list(result)
        if not all(isinstance(x, Tensor) for x in results):
            raise TypeError(f"a converter must return tensors, but returned {result!r}")
        stated = [each for each in op.types if each]
        if [(x.ndim, x.dtype) for x in results] != [(len(t.shape), t.dtype) for t in stated]:
            raise ModelError(
                f"the module states the results [{', '.join(map(str, stated))}], "
                f"but they are {results}, at {op.node.place}"
            )
        for x, each in zip(results, stated, strict=True):
            require_shape(x, each.shape, "a result's size and the one that the module states")
        return results


def require_shape(x: Tensor, shape: Sequence[int | None], what: str) -> None:
    for size, stated in zip(x.shape, shape, strict=True):
        if stated is not None:
            hlo.require_equal(size, stated, what)


def every_operation(block: HloBlock, seen: set[HloBlock]) -> Iterator[HloOperation]:
    """Yield the operations at any depth, and a function's only once."""
    seen.add(block)
    for op in block.operations:
        yield op
        for inner in (*op.regions, op.callee):
            if inner and inner not in seen and not (inner is op.callee and _converter(op)):
                yield from every_operation(inner, seen)


def _converter(op: HloOperation) -> Converter | None:
    return None if op.problem else registry.find(op.node.schema)


def _call(converter: Converter, op: HloOperation, arguments: Sequence[Any]) -> Any:
    first, parameters = op.types[0] if op.types else None, converter.signature.parameters
    stated = {key: x for key, x in (first._asdict() if first else {}).items() if key in parameters}
    try:
        return converter(op.node, arguments, {**op.attributes, **stated})
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        if op.node.schema.startswith("stablehlo::") or not converter.built_in:
            raise
        # MLIR has verified only StableHLO's own operations.
        raise ModelError(f"its operands or attributes are wrong, at {op.node.place}") from error


def _stand_in(stated: Type | None) -> Any:
    """Return a value that lets the walk go on past a refusal, to find the others."""
    if stated is None or None in stated.shape:
        return UNKNOWN
    shape: Any = stated.shape
    return current().opaque(Op.ARGUMENT, (), shape, stated.dtype)
