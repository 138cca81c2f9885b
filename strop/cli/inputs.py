"""A call's inputs: read from a file, described on the command line, or as the model declares."""

import re
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from strop.errors import InputError
from strop.frontends.source import Parameter, Source
from strop.mhlo_builder import dtypes

_SPEC = re.compile(r"(?P<name>.+)=(?P<shape>\d+(?:x\d+)*)?(?::(?P<dtype>\w+))?")
_DTYPES = {dtype.name: dtype for dtype in dtypes.MLIR_NAMES}


def gather(source: Source, archive: Path | None, specs: Sequence[str]) -> dict[str, np.ndarray]:
    """Return arrays by name, in the parameters' order. One with a default may be left out."""
    given = {} if archive is None else _read(archive)
    arrays = {_find(source, key).name: array for key, array in given.items()}
    rng = np.random.default_rng(0)
    described = [_parse(source, spec) for spec in specs]
    arrays |= {parameter.name: _generate(parameter, rng) for parameter in described}
    for parameter in source.parameters:
        if parameter.name in arrays or parameter.name in own_examples(source):
            continue
        if parameter.shape is not None:
            arrays[parameter.name] = _generate(parameter, rng)
        elif not _has_default(source, parameter.name):
            raise InputError(
                f"the model does not declare the shape of {parameter.name!r}; give it as in "
                f"--input {parameter.name}=1x128:float32, or give --inputs FILE.npz"
            )
    return {p.name: arrays[p.name] for p in source.parameters if p.name in arrays}


def as_arguments(source: Source, arrays: Mapping[str, np.ndarray]) -> dict[str, Any]:
    """Return the arrays as the source's framework takes them: for a sequence, as its only one."""
    if source.framework == "onnx":
        sequences = {p.name for p in source.parameters if getattr(p, "is_sequence", False)}
        return {name: [x] if name in sequences else x for name, x in arrays.items()}
    from strop.frontends.pytorch.arrays import to_tensor

    return {**own_examples(source), **{name: to_tensor(array) for name, array in arrays.items()}}


def own_examples(source: Any) -> Mapping[str, Any]:
    """A .pt2 file holds the inputs that it was exported with."""
    return getattr(source, "examples", None) or {}


def spell(dtype: dtypes.DType | None, shape: Sequence[int | None] | None) -> str:
    if dtype is None:
        return "not declared"
    sizes = ["..."] if shape is None else ["?" if size is None else str(size) for size in shape]
    return f"{dtype}[{', '.join(sizes)}]"


def _has_default(source: Any, name: str) -> bool:
    declared = source._signature.parameters[name] if hasattr(source, "_signature") else None
    return declared is not None and declared.default is not declared.empty


def _read(archive: Path) -> dict[str, np.ndarray]:
    try:
        with archive.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {str(archive)!r} as an .npz file: {error}") from None


def _find(source: Source, key: str) -> Parameter:
    """Return the parameter of this name or position. `numpy.savez` calls position 0 "arr_0"."""
    by_name = {parameter.name: parameter for parameter in source.parameters}
    by_position = {str(number): parameter for number, parameter in enumerate(source.parameters)}
    if found := by_name.get(key) or by_position.get(key.removeprefix("arr_")):
        return found
    raise InputError(f"the model takes the inputs {list(by_name)}, but not {key!r}")


def _parse(source: Source, spec: str) -> Parameter:
    if not (match := _SPEC.fullmatch(spec)):
        raise InputError(f"--input takes NAME=SHAPE:TYPE, such as ids=1x128:int64, not {spec!r}")
    if match["dtype"] and match["dtype"] not in _DTYPES:
        raise InputError(f"the type {match['dtype']!r} is not one of {', '.join(_DTYPES)}")
    parameter = _find(source, match["name"])
    shape = tuple(map(int, match["shape"].split("x"))) if match["shape"] else ()
    return replace(parameter, dtype=_DTYPES.get(match["dtype"], parameter.dtype), shape=shape)


def _generate(parameter: Parameter, rng: np.random.Generator) -> np.ndarray:
    shape = [1 if size is None else size for size in parameter.shape or ()]
    dtype = dtypes.float32 if parameter.dtype is None else parameter.dtype
    if dtype == dtypes.bool_ or "mask" in parameter.name.lower():
        return np.ones(shape, dtype)  # hiding everything would leave nothing to compare
    if np.issubdtype(dtype, np.integer):
        return np.zeros(shape, dtype)  # the only index that every table has
    return rng.standard_normal(shape).astype(dtype)
