"""Add the variants that let a module's free axes be 0 or 1, which its trace may not cover."""

from collections.abc import Mapping
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np
import torch

from strop.frontends.pytorch.capture.modules import ModuleCapture
from strop.frontends.pytorch.ir import modes
from strop.runtime import forms
from strop.support.tensors import to_tensor

from .signature import Case, Signature, signature_of


def covering_small_sizes(model: Any, signature: Signature) -> Signature:
    """Python would compile them when they come. The user's model keeps the variants that it has."""
    if not isinstance(model._capture, ModuleCapture):
        return signature
    case = signature.cases[-1]
    groups = dict.fromkeys([*((name,) for name in case.symbols), tuple(case.symbols)])
    for chosen in (dict.fromkeys(group, size) for group in groups for size in (0, 1)):
        if case.covers(chosen):
            continue
        # The model's own code may raise anything. The library then refuses such a call.
        with suppress(Exception), modes.quiet():
            named = _arguments(case, chosen)
            positional = (name.replace(" ", "_") for name in model._capture._names(len(named)))
            leading = takewhile(named.__contains__, positional)
            given = [named.pop(name) for name in leading]
            wider = model._on(model._machine)
            with torch.no_grad():
                wider._parts().prepare(given, named)
            signature, model = signature_of(wider), wider
    return signature


def _arguments(case: Case, chosen: Mapping[str, int]) -> dict[str, Any]:
    leaves = [
        to_tensor(case.demands[n].example.copy() if n in case.demands else np.zeros(shape, dtype))
        for n, (shape, dtype) in enumerate(
            zip(case.shapes(chosen), case.variant.dtypes, strict=False)
        )
    ]
    return {name: forms.filler(form)(leaves) for name, form in case.interface["arguments"].items()}
