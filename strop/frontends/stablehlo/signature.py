"""The entry function's inputs and outputs, with the best names that the module has for them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from strop.errors import UnsupportedError
from strop.mhlo_builder.core import extensions
from strop.mhlo_builder.stablehlo import reader
from strop.mhlo_builder.stablehlo.mlir import ir

from ..source import Parameter


def inputs(function: Any, functions: Mapping[str, Any]) -> list[Parameter]:
    arguments = function.regions[0].blocks[0].arguments
    notes = reader.attributes(function).get("arg_attrs", [{}] * len(arguments))
    names = [
        note.get(extensions.NAME) or note.get(extensions.WEIGHT) or _name(argument, functions)
        for argument, note in zip(arguments, notes, strict=True)
    ]
    return _parameters(names, [x.type for x in arguments], "arg")


def outputs(function: Any) -> list[Parameter]:
    types = function.attributes["function_type"].value.results
    notes = reader.attributes(function).get("res_attrs", [{}] * len(types))
    return _parameters([note.get("jax.result_info") for note in notes], types, "result")


def _name(argument: Any, functions: Mapping[str, Any]) -> str | None:
    """JAX locates an argument at its name. With symbolic shapes, only in the function it wraps."""
    located = [argument]
    for use in argument.uses:
        if use.owner.operation.name == "func.call":
            name = use.owner.attributes["callee"].value
            if name.startswith("_wrapped_jax_export_") and name in functions:
                located.append(functions[name].regions[0].blocks[0].arguments[use.operand_number])
    return next((x.location.name_str for x in located if isinstance(x.location, ir.NameLoc)), None)


def _parameters(given: Sequence[Any], types: Sequence[Any], stem: str) -> list[Parameter]:
    names = [x if x and isinstance(x, str) else f"{stem}{n}" for n, x in enumerate(given)]
    if max(Counter(names).values(), default=0) > 1:
        names = [f"{stem}{n}" for n in range(len(names))]
    parameters = []
    for name, stated in zip(names, types, strict=True):
        try:
            shape, dtype = reader.tensor_type(stated)
        except UnsupportedError as error:
            raise UnsupportedError(f"{error}, at the module's {name!r}") from None
        parameters.append(Parameter(name, dtype, shape))
    return parameters
