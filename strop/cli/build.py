"""`strop compile` and `strop export`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from strop.errors import InputError, ModelError
from strop.runtime.report import table
from strop.support.files import replacing

from .files import check_output
from .models import SourceFile, is_saved
from .options import Invocation
from .terminal import print_json, progress


def save(invocation: Invocation, output: Path, as_json: bool) -> None:
    check_output(output, invocation)
    model = _compiled(invocation, fallback=False)
    with progress(f"Writing {output}"):
        model.save(output)
    _print_written([output], as_json)


def emit(invocation: Invocation, stage: str, output: Path | None, as_json: bool) -> None:
    check_output(output, invocation)
    model = _compiled(invocation, fallback=True)
    with progress(f"Printing {stage}"):
        text = model.ir(stage)
    if output:
        with replacing(output) as file:
            file.write(f"{text}\n".encode())
        _print_written([output], as_json)
    elif as_json:
        print_json({"stage": stage, "text": text})
    else:
        print(text)


def export(invocation: Invocation, directory: Path, name: str, as_json: bool) -> None:
    from strop.export.c import export_paths

    files = export_paths(directory, name)
    if directory.exists() and not directory.is_dir():
        raise InputError(f"cannot export to {str(directory)!r}: it is not a folder")
    for file in filter(Path.exists, files):
        check_output(file, invocation)
    model = _compiled(invocation, fallback=False)
    with progress(f"Exporting to {directory}"):
        model.export(directory, name=name)
    _print_written(files, as_json)


def _compiled(invocation: Invocation, fallback: bool) -> Any:
    if is_saved(invocation.path):
        raise ModelError(f"{str(invocation.path)!r} is compiled already: give the model's source")
    with progress(f"Reading {invocation.path}"):
        file = SourceFile(invocation)
    model = file.ready(file.examples(), fallback)
    if not model.report.segments and not model.report.fallbacks:
        raise InputError(
            "the model needs example inputs to compile: give each as in "
            "--input NAME=1x128:float32, or give --inputs FILE.npz. "
            f"Its inputs are {[parameter.name for parameter in file.parameters]}"
        )
    return model


def _print_written(files: Sequence[Path], as_json: bool) -> None:
    sizes = {str(file): file.stat().st_size for file in files}
    if as_json:
        print_json({"files": [{"path": path, "bytes": size} for path, size in sizes.items()]})
    else:
        print(table(["wrote", "bytes"], ((path, f"{size:,}") for path, size in sizes.items())))
