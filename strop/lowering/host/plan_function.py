"""Emit the function that tells, from the inputs' sizes, whether and how a call can run."""

from collections.abc import Iterable, Sequence
from functools import reduce

from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import Function, current
from strop.mhlo_builder.core.dtypes import bool_, float64, int64
from strop.mhlo_builder.core.facts import Assumption
from strop.mhlo_builder.core.sizes import Dim
from strop.runtime.program import PLAN_FUNCTION, TOO_MANY_BYTES, Plan
from strop.support.limits import TENSOR_BYTES

from ..codegen import code
from ..codegen.arguments import ADDRESS
from ..codegen.code import Value, constant, greatest, select
from ..codegen.elemental_emitter import ElementalEmitter
from ..codegen.pointer import Pointer
from ..schedule.buffer_assignment import BufferAssignment, nbytes, sized_by_data


def holds(assumption: Assumption, emitter: ElementalEmitter) -> Value:
    size = emitter.number(assumption.size)
    return size.equals(0) if assumption.exact else size >= 0


def fits(nbytes: Dim, emitter: ElementalEmitter, limit: int = TENSOR_BYTES) -> Value:
    """Return whether a tensor is within the limit. Floats decide, as an integer may wrap around."""
    rough = sizes.interpret(nbytes, lambda atom: emitter.number(atom.size).to(float64))
    if isinstance(rough, Value):
        return rough <= float(limit)
    return constant(rough <= limit, bool_)


def emit_plan(
    function: Function, free: Sequence[str], assignment: BufferAssignment, task_bytes: Iterable[Dim]
) -> None:
    facts = current().facts
    nodes = function.all_nodes()
    is_long = len(free) > 8 or len(function.results) > 32 or len(nodes) > 1024
    with code.function(
        PLAN_FUNCTION, [ADDRESS] * 2, exported=True, is_cold=is_long, is_minor=True
    ) as addresses:
        given, plan = (Pointer(address, int64) for address in addresses)
        emitter = ElementalEmitter({name: (given + n).load() for n, name in enumerate(free)})
        valid = constant(True, bool_)
        for assumption in facts.assumptions:  # the schedules may have added some
            if not facts.needs_data(assumption.size):
                valid &= holds(assumption, emitter)
        (plan + Plan.VALID).store(valid.to(int64))
        arena = emitter.number(sum(assignment.arena))
        # What is not stored, such as a convolution's windows, need only be safe to index.
        limits = dict.fromkeys(map(nbytes, nodes), TOO_MANY_BYTES)
        limits |= dict.fromkeys([*assignment.arena, *map(nbytes, function.results)], TENSOR_BYTES)
        for size, limit in limits.items():
            if not (isinstance(size, int) or facts.needs_data(size)):
                arena = select(fits(size, emitter, limit), arena, TOO_MANY_BYTES)
        (plan + Plan.ARENA_BYTES).store(arena)
        needs = (emitter.number(n) for n in dict.fromkeys(task_bytes) if not facts.needs_data(n))
        (plan + Plan.THREAD_BYTES).store(reduce(greatest, needs, constant(0)))
        lengths = (0 if sized_by_data(x) else n for x in function.results for n in x.shape)
        for position, length in enumerate(lengths, Plan.OUTPUT_SIZES):
            (plan + position).store(emitter.number(length))
