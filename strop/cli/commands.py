"""The commands and their options. Each imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer

from strop.errors import StropError

app = typer.Typer(
    help="Compile PyTorch and ONNX models to native code.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="An ONNX, TorchScript or .pt2 file.")]
Archive = Annotated[
    Path | None,
    typer.Option("--inputs", metavar="FILE.npz", help="Read inputs from this file, by name."),
]
Specs = Annotated[
    list[str] | None,
    typer.Option(
        "--input",
        "-i",
        metavar="NAME=SHAPE:TYPE",
        help="Generate an input, as in ids=1x128:int64. The type is optional. Repeatable.",
    ),
]


@app.command()
def inspect(model: Model, archive: Archive = None, specs: Specs = None) -> None:
    """Show a model's signature, its operators, and what strop is missing to compile it."""
    from .inspection import inspect

    if not inspect(model, archive, specs or []):
        raise typer.Exit(1)


@app.command()
def bench(
    model: Model,
    archive: Archive = None,
    specs: Specs = None,
    threads: Annotated[
        int | None, typer.Option(min=1, help="For both runtimes. By default, all that may be used.")
    ] = None,
) -> None:
    """Time a model and each of its kernels, and compare with the source's own runtime."""
    from .comparison import bench

    bench(model, archive, specs or [], threads)


@app.command()
def ops(
    text: Annotated[
        str, typer.Argument(metavar="[FILTER]", help="Only keys that contain this, in any case.")
    ] = "",
) -> None:
    """List the operators that have a converter."""
    from strop.converters.registry import registered
    from strop.report import table

    rows = [
        (entry.key, entry.since or "", entry.function.__module__)
        for entry in registered()
        if text.lower() in entry.key.lower()
    ]
    if not rows:
        raise StropError(f"no operator's key contains {text!r}")
    print(table(["operator", "since opset", "converted in"], rows))
