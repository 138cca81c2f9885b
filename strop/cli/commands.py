"""The commands. Each imports what it needs, so that `--help` is quick."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from strop.errors import StropError
from strop.jit.stages import Stage

from .options import (
    Arch,
    CacheDir,
    Dynamic,
    InputsFile,
    Json,
    Model,
    Precision,
    Request,
    Source,
    Specs,
    Target,
    Threads,
)

app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="rich",
    context_settings={"help_option_names": ["--help", "-h"]},
)


def _examples(*commands: str) -> str:
    return "\n\n".join(["Examples:", *(f"strop {command}" for command in commands)])


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"strop {version('strop')}")
        raise typer.Exit


@app.callback(
    epilog=_examples(
        "inspect model.onnx",
        "compile model.onnx -o model.strop",
        "run model.strop inputs.npz -o outputs.npz",
    )
)
def strop(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    """Compile PyTorch, ONNX and StableHLO models to native code."""


@app.command(
    epilog=_examples(
        "inspect model.onnx", "inspect model.pt -i ids=1x128:int64", "inspect model.strop --json"
    )
)
def inspect(
    model: Model, inputs_file: InputsFile = None, specs: Specs = None, as_json: Json = False
) -> None:
    """Show a model's signature, its operators, and what strop is missing to compile it."""
    from .inspection import inspect

    if not inspect(Request(model, inputs_file=inputs_file, specs=specs), as_json):
        raise typer.Exit(1)


@app.command(
    epilog=_examples(
        "compile model.onnx -o model.strop --arch x86-64-v3 --arch x86-64-v4",
        "compile model.pt -o model.strop -i ids=2x128:int64 --dynamic ids:0,1",
        "compile model.onnx --emit stablehlo",
    )
)
def compile(
    model: Source,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The file to write.")
    ] = None,
    emit: Annotated[
        Stage | None,
        Option(metavar="STAGE", help=f"Print a stage instead: {', '.join(Stage)}. -o writes it."),
    ] = None,
    inputs_file: InputsFile = None,
    specs: Specs = None,
    dynamic: Dynamic = None,
    target: Target = None,
    arch: Arch = None,
    precision: Precision = None,
    cache_dir: CacheDir = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Compile a model to a .strop file, which runs without the compiler."""
    from . import build

    request = Request(
        model, inputs_file, specs, dynamic, target, arch, precision, cache_dir, threads
    )
    if emit:
        build.emit(request, emit.value, output, as_json)
    elif output:
        build.save(request, output, as_json)
    else:
        raise typer.BadParameter("give -o FILE.strop to save the model, or --emit STAGE")


@app.command(
    epilog=_examples(
        "run model.strop inputs.npz -o outputs.npz", "run model.onnx inputs.npz --threads 2"
    )
)
def run(
    model: Model,
    inputs_file: Annotated[
        Path | None, Argument(metavar="[INPUTS.npz]", help="The inputs, by name or position.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.npz", help="Write the outputs here, by name."),
    ] = None,
    target: Target = None,
    arch: Arch = None,
    precision: Precision = None,
    cache_dir: CacheDir = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Run a model on the arrays in a file."""
    from .run import run

    request = Request(
        model,
        inputs_file,
        target=target,
        arch=arch,
        precision=precision,
        cache_dir=cache_dir,
        threads=threads,
    )
    run(request, output, as_json)


@app.command(
    epilog=_examples(
        "bench model.onnx -i ids=1x128 --threads 2",
        "bench model.pt --inputs inputs.npz --json",
        "bench model.strop --trace trace.json",
    )
)
def bench(
    model: Model,
    trace: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="Write one call's timeline, for ui.perfetto.dev."),
    ] = None,
    inputs_file: InputsFile = None,
    specs: Specs = None,
    dynamic: Dynamic = None,
    target: Target = None,
    arch: Arch = None,
    precision: Precision = None,
    cache_dir: CacheDir = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Time a model and each of its kernels, and compare with the source's own runtime."""
    from .bench import bench

    request = Request(
        model, inputs_file, specs, dynamic, target, arch, precision, cache_dir, threads
    )
    bench(request, trace, as_json)


@app.command(
    epilog=_examples(
        "export model.onnx -o out --name net", "export model.pt -o out -i x=1x16 --arch neoverse-n1"
    )
)
def export(
    model: Source,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to fill.")],
    name: Annotated[str, Option(help="Of the files, and the prefix of the symbols.")] = "net",
    inputs_file: InputsFile = None,
    specs: Specs = None,
    dynamic: Dynamic = None,
    target: Target = None,
    arch: Arch = None,
    precision: Precision = None,
    cache_dir: CacheDir = None,
    threads: Threads = None,
    as_json: Json = False,
) -> None:
    """Export a model for C and C++: a header, an object file, the weights and an example."""
    from .build import export

    request = Request(
        model, inputs_file, specs, dynamic, target, arch, precision, cache_dir, threads
    )
    export(request, output, name, as_json)


@app.command(epilog=_examples("ops", "ops conv", "ops onnx:: --json"))
def ops(
    text: Annotated[
        str, Argument(metavar="[FILTER]", help="Only keys that contain this, in any case.")
    ] = "",
    as_json: Json = False,
) -> None:
    """List the operators that have a converter."""
    from strop.converters.registry import registered
    from strop.runtime.report import table

    from .terminal import print_json

    rows = [
        (entry.key, entry.since or None, entry.function.__module__)
        for entry in registered()
        if text.lower() in entry.key.lower()
    ]
    if not rows:
        raise StropError(f"no operator's key contains {text!r}")
    if as_json:
        print_json([dict(zip(["operator", "since", "module"], row, strict=True)) for row in rows])
    else:
        cells = ([cell or "" for cell in row] for row in rows)
        print(table(["operator", "since opset", "converted in"], cells))
