"""The StableHLO frontend."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import strop.converters.stablehlo  # noqa: F401
from strop.errors import InputError, ModelError, Refusal
from strop.mhlo_builder import ShapeError, Tensor
from strop.support.arrays import as_input
from strop.support.calls import Structure, flat_call, returned
from strop.support.isolation import Crashed, isolated

from ..source import Borrow, Built, Call, Parameter, flat_result
from . import signature
from .graph import HloBlock
from .parser import parse
from .reader import ModuleReader
from .walk import StablehloWalk, every_operation, require_shape


class StablehloSource:
    framework = "stablehlo"
    parameters: Sequence[Any]  # each a Parameter with a type and a shape

    def __init__(self, path: Path) -> None:
        name = repr(str(path))
        try:
            content = path.read_bytes()
        except OSError as error:
            raise ModelError(f"cannot read {name}: {error.strerror}") from None
        try:
            self._main, self.parameters, self.outputs = isolated(partial(_read, name), content)
        except Crashed as error:
            raise ModelError(f"{name} is damaged, and MLIR's reader failed: {error}") from None
        self.output_names = [each.name for each in self.outputs]

    def bind(self, arguments: Sequence[Any], keywords: Mapping[str, Any], borrow: Borrow) -> Call:
        rest = [each.name for each in self.parameters[len(arguments) :]]
        if len(arguments) > len(self.parameters) or keywords.keys() != set(rest):
            names = [each.name for each in self.parameters]
            got = f"{len(arguments)} by position and {list(keywords)} by name"
            raise InputError(f"the model takes the inputs {names}, but got {got}")
        given = zip(self.parameters, [*arguments, *(keywords[name] for name in rest)], strict=True)
        arrays = [as_input(each.name, each.dtype, x, borrow(x)) for each, x in given]
        return flat_call(arrays)

    def build(self, inputs: Sequence[Tensor], structure: Structure) -> Built:
        for each, x in zip(self.parameters, inputs, strict=True):
            try:  # `dynamic` cannot free these, as constants such as a mean's divisor follow them
                require_shape(x, each.shape, f"a size of {each.name!r} and the module's")
            except ShapeError as error:
                raise InputError(f"{error}: export it with a symbolic shape") from None
        return flat_result(returned(StablehloWalk(self._main).module(inputs)))

    def count_operators(self) -> tuple[Counter[str], list[Refusal]]:
        counts = Counter(op.node.schema for op in every_operation(self._main, set()))
        return counts, StablehloWalk(self._main).refusals.listed()


def _read(name: str, content: bytes) -> tuple[HloBlock, list[Parameter], list[Parameter]]:
    """Return the entry function as plain data, with its inputs and outputs."""
    reader = ModuleReader(parse(content, name))
    entry = reader.entry()
    main, function = reader.function(entry), reader.functions[entry]
    return main, signature.inputs(function, reader.functions), signature.outputs(function)
