"""The arguments and options that several commands share."""

from collections.abc import Callable
from dataclasses import dataclass
from inspect import Signature, signature
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

Source = Annotated[
    Path, Argument(metavar="MODEL", help="An ONNX, TorchScript, .pt2 or .mlir file.")
]
Model = Annotated[
    Path, Argument(metavar="MODEL", help="An ONNX, TorchScript, .pt2, .mlir or .strop file.")
]
Json = Annotated[bool, Option("--json", help="Print JSON instead of text.")]


def _of_inputs(metavar: str, text: str, *flags: str) -> Any:
    return Option(*flags, metavar=metavar, help=text, rich_help_panel="Inputs")


def _of_compiling(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text, rich_help_panel="Compiling")


@dataclass(frozen=True)
class Invocation:
    """A model's file, with what the command line says of its inputs and of compiling it."""

    path: Path
    inputs_file: Annotated[
        Path | None,
        _of_inputs("FILE.npz", "Read inputs from this file, by name or position.", "--inputs"),
    ] = None
    specs: Annotated[
        list[str] | None,
        _of_inputs(
            "NAME=SHAPE:TYPE",
            "Generate an input, as in ids=1x128:int64. The type is optional. Repeatable.",
            "--input",
            "-i",
        ),
    ] = None
    dynamic: Annotated[
        list[str] | None,
        _of_inputs(
            "NAME:AXES", "Free axes, as in ids:0,1, or pin one, as in ids:1=128. Repeatable."
        ),
    ] = None
    outputs: Annotated[
        list[str] | None,
        _of_compiling(
            "NAMES", "Compute only these ONNX tensors, inner ones too, as in a,b. Repeatable."
        ),
    ] = None
    target: Annotated[
        str | None,
        _of_compiling("cpu|cuda|rocm|opencl", "Or one GPU, such as cuda:1. By default, cpu."),
    ] = None
    arch: Annotated[
        list[str] | None,
        _of_compiling(
            "NAME",
            "Such as x86-64-v2, neoverse-n1 or sm_90. By default, this machine's, and also "
            "x86-64-v3 if this machine has more. Repeatable.",
        ),
    ] = None
    precision: Annotated[
        str | None,
        _of_compiling(
            "float32|tf32|bfloat16",
            "What products may round their operands to. By default, the model's own.",
        ),
    ] = None
    blas: Annotated[
        bool,
        Option(
            "--blas",
            help="On a GPU, give large products to cuBLASLt or hipBLASLt.",
            rich_help_panel="Compiling",
        ),
    ] = False
    cache_dir: Annotated[Path | None, _of_compiling("DIR", "Keep compiled code here.")] = None
    threads: Annotated[
        int | None, Option(min=1, metavar="N", help="By default, all that may be used.")
    ] = None

    @property
    def output_names(self) -> list[str] | None:
        return [name for given in self.outputs or () for name in given.split(",")] or None


INPUTS = "inputs_file", "specs"
COMPILING = ("outputs", "target", "arch", "precision", "blas", "cache_dir")
ALL = (*INPUTS, "dynamic", *COMPILING, "threads")


def with_options(*names: str) -> Callable[[Any], Any]:
    """Show typer these fields of `Invocation` in place of a command's `**options`."""

    def decorate(command: Any) -> Any:
        *own, as_json, _ = signature(command).parameters.values()
        shared = map(signature(Invocation).parameters.__getitem__, names)
        command.__signature__ = Signature([*own, *shared, as_json])
        return command

    return decorate
