"""Send tensors like those of an earlier call straight to its program, if the model is unchanged."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import torch
from torch._C._dynamo.guards import GlobalStateGuard, TensorGuards

from strop.guards.attribute_guard import GLOBAL_HOOKS
from strop.guards.writes import WeightWatch
from strop.runtime.dispatch import Prepared
from strop.support.tensors import to_tensor
from strop.support.weights import Weight

_MOST = 256
_PLAIN = (torch.Tensor, torch.nn.Parameter)
_Run = Callable[[Sequence[Any]], Any]
_Call = tuple[int, Callable[..., bool], _Run | None]  # with a count and a check of its tensors
_NO_CALL: _Call = (-1, bool, None)
_view = torch.Tensor.numpy


class GuardedCallCache:
    def __init__(self) -> None:
        # Nobody can change a model from a file before they have been given a part of it.
        self.is_private = False
        self._calls: dict[Hashable, _Call] = {}
        self._latest = _NO_CALL
        self._epoch = Weight.epoch

    def note(
        self,
        tensors: Sequence[torch.Tensor],
        result: Any,
        is_unchanged: Callable[[], bool],
        weights: WeightWatch,
        epoch: object,
        prepared: Prepared,
    ) -> None:
        """The prepared call has the weights as they were in the epoch."""
        are_alike = TensorGuards(*tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None).check
        has_same_modes, (run, plan, pack) = GlobalStateGuard().check, prepared
        if type(result) is torch.Tensor and len(plan.outputs) == 1:  # there is nothing to nest
            pack = _only_tensor

        def repeat(given: Sequence[Any]) -> Any:
            if not has_same_modes():
                return NotImplemented
            if not self.is_private or any(GLOBAL_HOOKS):
                if not is_unchanged():
                    return NotImplemented
                weights.refresh()
            arrays = [*map(_view, given)]
            for array in arrays:
                if not array.flags.aligned:
                    return NotImplemented
            return pack(run(plan, arrays)) if Weight.epoch is epoch else NotImplemented

        if len(self._calls) >= _MOST or self._epoch is not epoch:  # which frees the old weights
            self._calls, self._epoch = {}, epoch
        self._calls[_key(tensors)] = self._latest = len(tensors), are_alike, repeat

    def clear(self) -> None:
        self._calls, self._latest = {}, _NO_CALL

    def find(self, given: Sequence[Any]) -> _Run | None:
        """Return a function for the call. It may yet decline, with `NotImplemented`."""
        count, are_alike, run = self._latest
        if len(given) == count and are_alike(*given):
            return run
        count, are_alike, run = self._latest = self._calls.get(_key(given), _NO_CALL)
        return run if run and are_alike(*given) else None


def _only_tensor(arrays: Sequence[Any]) -> torch.Tensor:
    return to_tensor(arrays[0])


def _key(given: Sequence[Any]) -> Hashable:
    return tuple([type(x) in _PLAIN and not x.is_nested and x.shape for x in given])
