"""The arguments and options that several commands share."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

_INPUTS, _COMPILING = "Inputs", "Compiling"

Source = Annotated[
    Path, Argument(metavar="MODEL", help="An ONNX, TorchScript, .pt2 or .mlir file.")
]
Model = Annotated[
    Path, Argument(metavar="MODEL", help="An ONNX, TorchScript, .pt2, .mlir or .strop file.")
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]
InputsFile = Annotated[
    Path | None,
    Option(
        "--inputs",
        metavar="FILE.npz",
        help="Read inputs from this file, by name or position.",
        rich_help_panel=_INPUTS,
    ),
]
Specs = Annotated[
    list[str] | None,
    Option(
        "--input",
        "-i",
        metavar="NAME=SHAPE:TYPE",
        help="Generate an input, as in ids=1x128:int64. The type is optional. Repeatable.",
        rich_help_panel=_INPUTS,
    ),
]
Dynamic = Annotated[
    list[str] | None,
    Option(
        metavar="NAME:AXES",
        help="Free axes, as in ids:0,1, or pin one, as in ids:1=128. Repeatable.",
        rich_help_panel=_INPUTS,
    ),
]
Target = Annotated[
    str | None,
    Option(metavar="cpu|cuda|rocm", help="By default, cpu.", rich_help_panel=_COMPILING),
]
Arch = Annotated[
    list[str] | None,
    Option(
        metavar="NAME",
        help="Such as x86-64-v2, neoverse-n1 or sm_90. By default, this machine's, and also "
        "x86-64-v3 if this machine has more. Repeatable.",
        rich_help_panel=_COMPILING,
    ),
]
Precision = Annotated[
    str | None,
    Option(
        metavar="bfloat16",
        help="Let products round their operands. By default, the model's own.",
        rich_help_panel=_COMPILING,
    ),
]
CacheDir = Annotated[
    Path | None,
    Option(metavar="DIR", help="Keep compiled programs here.", rich_help_panel=_COMPILING),
]
Threads = Annotated[
    int | None, Option(min=1, metavar="N", help="By default, all that may be used.")
]


@dataclass(frozen=True)
class Request:
    """A model's file, with what the command line says of its inputs and of compiling it."""

    path: Path
    inputs_file: Path | None = None
    specs: Sequence[str] | None = None
    dynamic: Sequence[str] | None = None
    target: str | None = None
    arch: Sequence[str] | None = None
    precision: str | None = None
    cache_dir: Path | None = None
    threads: int | None = None
