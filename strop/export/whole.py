"""Describe ONNX and StableHLO models, and composed ones."""

from typing import Any

from strop.models.base import OnnxModel, WholeModel
from strop.runtime.forms import form_of

from .signature import Description, leaves


def of_onnx(model: OnnxModel) -> Description:
    from strop.frontends.onnx import unflatten

    source: Any = model._variants.source
    found = Description(model.input_names, output_names=model.output_names)
    if source.framework == "onnx":
        found = Description(
            model.input_names,
            {each.name: form_of(None) for each in source.parameters if each.is_optional},
            sorted(source._unused),
            model.output_names,
            {entry.key: entry.value for entry in source.outline.metadata_props},
        )
    for variants in model._all_variants():
        names = [each.name for each in variants.source.parameters]
        for variant in variants.compiled:
            structure: Any = variant.structure
            values = unflatten(leaves(variant.dtypes), structure)
            outputs = variant.pack(leaves(variant.program.outputs))
            found.add(
                variant,
                dict(zip(names, map(form_of, values), strict=True)),
                form_of(outputs[0] if len(outputs) == 1 else tuple(outputs)),
            )
    return found


def of_composed(model: WholeModel) -> Description:
    source: Any = model._variants.source
    found = Description()
    found.declare(source._signature.parameters.values())
    declared = list(found.positional)
    for variant in model._variants.current():
        bound = source.arguments(leaves(variant.dtypes), variant.structure)
        names = [*declared, *(f"argument_{n}" for n in range(len(declared), len(bound.args)))]
        named = dict(zip(names, bound.args, strict=True)) | bound.kwargs
        found.add(
            variant,
            {name: form_of(value) for name, value in named.items()},
            form_of(variant.pack(leaves(variant.program.outputs))),
        )
    return found
