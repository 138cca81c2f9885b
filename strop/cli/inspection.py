"""`strop inspect`."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from strop.errors import Refusal, StropError, UnsupportedError
from strop.runtime.archive import Entry
from strop.runtime.native.cpu_features import needed_features
from strop.runtime.report import table

from .inputs import Parameter, describe
from .models import SavedFile, SourceFile, open_model
from .options import Request
from .terminal import print_json


def inspect(request: Request, as_json: bool) -> bool:
    """Describe the model, and return whether nothing was found missing."""
    file = open_model(request)
    if isinstance(file, SourceFile):
        return _source(file, as_json)
    assert isinstance(file, SavedFile)
    _saved(file, as_json)
    return True


def _source(file: SourceFile, as_json: bool) -> bool:
    examples, outputs = file.examples(), _declared_outputs(file)
    counts, missing = file.source.census()
    if not as_json:  # at once, since compiling may be slow or fail
        _print_signature(file.parameters, outputs)
        print(
            table(["count", "operator"], ((n, key) for key, n in counts.most_common())), end="\n\n"
        )

    # The census sees absent converters. Only converting shows those that refuse their node.
    try:
        is_converted = bool(file.ready(examples, fallback=False).report.segments)
        missing = [] if is_converted else missing
    except UnsupportedError as error:
        if not error.refusals:
            raise
        is_converted, missing = True, error.refusals
    if as_json:
        print_json(
            {
                **_signature(file.parameters, outputs),
                "operators": dict(counts.most_common()),
                "missing": list(map(asdict, missing)),
                "converted": is_converted,
            }
        )
    else:
        _print_verdict(missing, is_converted)
    return not missing


def _declared_outputs(file: SourceFile) -> list[Parameter]:
    """PyTorch's models declare none."""
    if file.kind != "onnx":
        return [Parameter(**vars(each)) for each in getattr(file.source, "outputs", ())]
    from strop.frontends.onnx.inputs import declared_input

    outputs = []
    for info in file.source.outline.graph.output:
        try:
            outputs.append(Parameter(**vars(declared_input(info))))
        except StropError:  # no type, or one that strop lacks
            outputs.append(Parameter(info.name))
    return outputs


def _print_verdict(missing: Sequence[Refusal], is_converted: bool) -> None:
    if missing:
        print("Missing:", *missing, sep="\n  ")
    elif is_converted:
        print("Nothing is missing: the model compiles whole.")
    else:
        print("Every operator has a converter or a function body.")
    if not is_converted:
        print("Give --input or --inputs to see whether the converters take these nodes.")


def _saved(file: SavedFile, as_json: bool) -> None:
    entries, metadata = file.archive.segments[0], file.archive.model["metadata"]
    named = zip(entries[0].interface["outputs"], entries[0].program.outputs, strict=True)
    outputs = [Parameter(name, x.dtype, (None,) * x.rank) for name, x in named]
    if as_json:
        variants = [
            _variant(entry) | {"inputs": [describe(x.name, x) for x in _inputs(entry)]}
            for entry in entries
        ]
        print_json(
            {**_signature(file.parameters, outputs), "variants": variants, "metadata": metadata}
        )
        return
    _print_signature(file.parameters, outputs)
    rows = (
        (
            "\n".join(f"{x.name}: {x}" for x in _inputs(entry)),
            variant["launches"],
            variant["gpu"] or variant["triple"],
            " ".join(variant["features"]),
        )
        for entry, variant in zip(entries, map(_variant, entries), strict=True)
    )
    print(table(["variant for", "launches", "runs on", "needs the CPU features"], rows))
    if metadata:
        print("", table(["metadata", "value"], metadata.items()), sep="\n")


def _variant(entry: Entry) -> dict[str, Any]:
    program = entry.program
    return {
        "triple": program.triple,
        "features": sorted(needed_features(program)),
        "gpu": program.device and program.device.arch,
        "launches": len(program.kernels),
    }


def _inputs(entry: Entry) -> list[Parameter]:
    """The program's later inputs are not the caller's."""
    named = zip(entry.interface["inputs"], entry.program.inputs, strict=False)
    return [Parameter.of_program(name, x) for name, x in named]


def _signature(inputs: Sequence[Parameter], outputs: Sequence[Parameter]) -> dict[str, Any]:
    return {
        "inputs": [describe(x.name, x) for x in inputs],
        "outputs": [describe(x.name, x) for x in outputs],
    }


def _print_signature(inputs: Sequence[Parameter], outputs: Sequence[Parameter]) -> None:
    for heading, tensors in (("input", inputs), ("output", outputs)):
        if tensors:
            print(table([heading, "type"], ((x.name, x) for x in tensors)), end="\n\n")
