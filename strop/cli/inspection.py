"""`strop inspect`."""

from collections.abc import Sequence
from pathlib import Path

import strop
from strop.errors import Refusal, UnsupportedError
from strop.frontends import open_source
from strop.frontends.source import Parameter
from strop.report import table

from .inputs import as_arguments, gather, own_examples, spell


def inspect(model: Path, archive: Path | None, specs: Sequence[str]) -> bool:
    """Describe the model, and return whether nothing was found missing."""
    source = open_source(model)
    has_inputs = archive or specs or own_examples(source)
    examples = as_arguments(source, gather(source, archive, specs)) if has_inputs else None
    counts, missing = source.census()
    inputs = [(p.name, _declared(p)) for p in source.parameters]
    print(table(["input", "type"], inputs), end="\n\n")
    print(table(["count", "operator"], ((n, key) for key, n in counts.most_common())), end="\n\n")

    # The census sees absent converters. Only converting shows those that refuse their node.
    try:
        if strop.compile(model, examples, fallback=False).report.segments:
            print("Nothing is missing: the model compiles whole.")
            return True
    except UnsupportedError as error:
        if not error.refusals:
            raise
        _print_missing(error.refusals)
        return False
    if missing:
        _print_missing(missing)
    else:
        print("Every operator has a converter or a function body.")
    print("Give --input or --inputs to see whether the converters take these nodes.")
    return not missing


def _declared(parameter: Parameter) -> str:
    kinds = {"is_optional": "optional ", "is_sequence": "sequence of "}
    around = "".join(text for kind, text in kinds.items() if getattr(parameter, kind, False))
    return around + spell(parameter.dtype, parameter.shape)


def _print_missing(refusals: Sequence[Refusal]) -> None:
    print("Missing:", *refusals, sep="\n  ")
