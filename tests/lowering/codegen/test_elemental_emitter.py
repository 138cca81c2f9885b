import ctypes

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from strop.lowering import target
from strop.lowering.codegen import code
from strop.lowering.codegen.arguments import ADDRESS
from strop.lowering.codegen.elemental_emitter import ElementalEmitter
from strop.lowering.codegen.pointer import Pointer
from strop.lowering.llvm import toolchain
from strop.mhlo_builder import int64
from strop.mhlo_builder.core import sizes
from strop.mhlo_builder.core.builder import Builder
from strop.mhlo_builder.stablehlo.mlir import ir, new_context
from strop.runtime.native.loader import Library
from tests.mhlo_builder.core.size_trees import SYMBOLS, evaluate, examples, points, trees

LANES = 4


def compiled(indices):
    """Return a library whose function stores each index for a vector along `i`, and their steps."""
    with new_context(), ir.Location.unknown():
        module = ir.Module.create()
        with (
            ir.InsertionPoint(module.body),
            code.function("evaluate", [ADDRESS, ADDRESS], exported=True) as addresses,
        ):
            given, results = (Pointer(address, int64) for address in addresses)
            point = ElementalEmitter(
                {name: (given + number).load() for number, name in enumerate(SYMBOLS)}
            )
            point = point.at(SYMBOLS["i"], point.values["i"], LANES)
            for number, index in enumerate(indices):
                (results + number * LANES).store(point.number(index, every_lane=True).spread(LANES))
            steps = list(map(point.step, indices))
        toolchain.to_llvm_dialect(module, None)
        return Library(
            toolchain.object_code(toolchain.llvm_ir(module), target.host()), ["evaluate"]
        ), steps


@examples(12)
@given(st.lists(trees(), min_size=12, max_size=12))
def test_generated_indices_and_their_steps_agree_with_integers(forest):
    with Builder().active():
        library, steps = compiled([evaluate(tree, SYMBOLS) for tree in forest])
    function = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p)(library["evaluate"])
    results = np.empty((len(forest), LANES), np.int64)
    for point in points("i", lengths=(1, 6, 16)):
        first = point["i"] = point["i"] // LANES * LANES
        given = np.array(list(point.values()))
        function(given.ctypes.data, results.ctypes.data)
        lanes = range(first, min(first + LANES, point["n"]))
        for tree, result, step in zip(forest, results, steps, strict=True):
            expected = [evaluate(tree, point | {"i": i}) for i in lanes]
            assert result[: len(lanes)].tolist() == expected
            assert step is None or set(np.diff(expected)) <= {sizes.substitute(step, point)}
