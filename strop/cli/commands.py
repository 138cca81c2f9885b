"""The commands. Each imports what needs numpy or the compiler, so that `--help` is quick."""

from enum import StrEnum
from importlib import metadata
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from strop.jit.stages import Stage

from .options import ALL, COMPILING, INPUTS, Invocation, Json, Model, Source, with_options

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
        print(f"strop {metadata.version('strop')}")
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
@with_options(*INPUTS, "outputs")
def inspect(model: Model, as_json: Json = False, **options: Any) -> None:
    """Show a model's signature, its operators, and what strop is missing to compile it."""
    from .inspection import inspect

    if not inspect(Invocation(model, **options), as_json):
        raise typer.Exit(1)


@app.command(
    epilog=_examples(
        "compile model.onnx -o model.strop --arch x86-64-v3 --arch x86-64-v4",
        "compile model.pt -o model.strop -i ids=2x128:int64 --dynamic ids:0,1",
        "compile model.onnx --emit stablehlo",
    )
)
@with_options(*ALL)
def compile(
    model: Source,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="The file to write.")
    ] = None,
    emit: Annotated[
        Stage | None,
        Option(metavar="STAGE", help=f"Print a stage instead: {', '.join(Stage)}. -o writes it."),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Compile a model to a .strop file, which runs without the compiler."""
    from . import build

    if emit:
        build.emit(Invocation(model, **options), emit.value, output, as_json)
    elif output:
        build.save(Invocation(model, **options), output, as_json)
    else:
        raise typer.BadParameter("give -o FILE.strop to save the model, or --emit STAGE")


@app.command(
    epilog=_examples(
        "run model.strop inputs.npz -o outputs.npz",
        "run model.onnx inputs.npz --threads 2",
        "run model.onnx inputs.npz --outputs hidden,logits",
    )
)
@with_options(*COMPILING, "threads")
def run(
    model: Model,
    inputs_file: Annotated[
        Path | None, Argument(metavar="[INPUTS.npz]", help="The inputs, by name or position.")
    ] = None,
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE.npz", help="Write the outputs here, by name."),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Run a model on the arrays in a file."""
    from .run import run

    run(Invocation(model, inputs_file, **options), output, as_json)


@app.command(
    epilog=_examples(
        "bench model.onnx -i ids=1x128 --threads 2",
        "bench model.pt --inputs inputs.npz --json",
        "bench model.strop --trace trace.json",
    )
)
@with_options(*ALL)
def bench(
    model: Model,
    trace: Annotated[
        Path | None,
        Option(metavar="FILE.json", help="Write one call's timeline, for ui.perfetto.dev."),
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Time a model and each of its kernels, and compare with the source's own runtime."""
    from .bench import bench

    bench(Invocation(model, **options), trace, as_json)


@app.command(
    epilog=_examples(
        "export model.onnx -o out --name net", "export model.pt -o out -i x=1x16 --arch neoverse-n1"
    )
)
@with_options(*ALL)
def export(
    model: Source,
    output: Annotated[Path, Option("--output", "-o", metavar="DIR", help="The folder to fill.")],
    name: Annotated[str, Option(help="Of the files, and the prefix of the symbols.")] = "net",
    as_json: Json = False,
    **options: Any,
) -> None:
    """Export a model for C and C++: a header, an object file, the weights and an example."""
    from .build import export

    export(Invocation(model, **options), output, name, as_json)


@app.command(epilog=_examples("ops", "ops conv", "ops onnx:: --json"))
def ops(
    text: Annotated[
        str, Argument(metavar="[FILTER]", help="Only keys that contain this, in any case.")
    ] = "",
    as_json: Json = False,
) -> None:
    """List the operators that have a converter."""
    from .inspection import list_operators

    list_operators(text, as_json)


@app.command(epilog=_examples("devices", "devices --json"))
def devices(as_json: Json = False) -> None:
    """List the devices that strop can see, with the --target and the --arch of each."""
    from .devices import show

    show(as_json)


class _CacheAction(StrEnum):
    SHOW = "show"
    CLEAR = "clear"


@app.command(epilog=_examples("cache", "cache clear", "cache --cache-dir build/cache --json"))
def cache(
    action: Annotated[_CacheAction, Argument(case_sensitive=False)] = _CacheAction.SHOW,
    cache_dir: Annotated[
        Path | None, Option(metavar="DIR", help="Another folder than the default.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show where compiled code is kept between runs and how much there is, or clear it."""
    from .cache_folder import show

    show(cache_dir, action is _CacheAction.CLEAR, as_json)
