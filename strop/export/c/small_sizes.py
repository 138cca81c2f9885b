"""Add the variants that let a module's free axes be 0 or 1, which its trace may not cover."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from strop.export.description import Description
from strop.export.pytorch import describe_torch
from strop.frontends.pytorch.capture.modules import ModuleCapture
from strop.frontends.pytorch.ir import modes
from strop.jit.torch.graphs import Graphs
from strop.support.pytree import filler
from strop.support.tensors import to_tensor

from .signature import CVariant, signature_of


def describe_with_small_sizes(model: Graphs) -> Description:
    """Python would compile them when they come. The user's model keeps the variants that it has."""
    described, capture = describe_torch(model), model.capture
    if not isinstance(capture, ModuleCapture):
        return described
    case = signature_of(described).cases[-1]
    groups = dict.fromkeys([*((name,) for name in case.symbols), tuple(case.symbols)])
    for chosen in (dict.fromkeys(group, size) for group in groups for size in (0, 1)):
        if case.covers(chosen):
            continue
        # The model's own code may raise anything. The library then refuses such a call.
        with suppress(Exception), modes.quiet():
            named = _arguments(case, chosen)
            positional = (name.replace(" ", "_") for name in capture.positional_names(len(named)))
            leading = takewhile(named.__contains__, positional)
            given = [named.pop(name) for name in leading]
            wider = model.on(model.machine)
            with torch.no_grad():
                wider.prepare(given, named)
            signature_of(widened := describe_torch(wider))  # they must all share one
            described, model = widened, wider
    return described


def _arguments(case: CVariant, chosen: Mapping[str, int]) -> dict[str, Any]:
    leaves = [
        to_tensor(
            case.value_guards[n].example.copy()
            if n in case.value_guards
            else np.zeros(shape, dtype)
        )
        for n, (shape, dtype) in enumerate(
            zip(case.shapes(chosen), case.variant.dtypes, strict=False)
        )
    ]
    return {name: filler(spec)(leaves) for name, spec in case.interface.arguments.items()}
