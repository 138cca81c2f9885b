"""Describe a compiled model as data: an archive of the kind "arrays", as docs/format.md has it."""

from typing import Any

from strop.errors import StropError
from strop.jit.variants import Variant, guess_count
from strop.models.base import NOTHING_COMPILED, CompiledModel, OnnxModel, WholeModel
from strop.runtime.archive import Archive
from strop.runtime.manifest import ARRAYS

from . import whole
from .signature import Description


def describe(model: CompiledModel[Any]) -> Archive:
    """Return one segment, with an entry for each variant and arch, the best arch first."""
    if hasattr(type(model), "_loaded") and (loaded := model._loaded()):  # type: ignore[attr-defined]
        return loaded._snapshot()
    found = _description(model)
    entries = [
        entry for variant, interface in found.variants for entry in variant.entries(interface)
    ]
    return Archive(ARRAYS, [entries], found.model(), found.arrays)


def variants(model: CompiledModel[Any]) -> list[tuple[Variant, dict[str, Any]]]:
    """Return the variants with their interfaces, in the order in which to try them."""
    return _description(model).variants


def _description(model: Any) -> Description:
    if isinstance(model, OnnxModel):
        found = whole.of_onnx(model)
    elif isinstance(model, WholeModel):
        found = whole.of_composed(model)
    else:
        from .pytorch import of_torch

        found = of_torch(model)
    if not found.variants:
        raise StropError(NOTHING_COMPILED)
    found.variants.sort(key=lambda pair: guess_count(pair[0]))
    return found
