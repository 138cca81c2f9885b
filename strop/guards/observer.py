"""Follow the Python code of one call, line by line, in this thread alone.

It learns what the call reads beside the model: globals and class attributes. And it stops the call
before that changes anything but its copy of the model, or reads what differs from call to call.
"""

import builtins
import datetime
import gc
import os
import random
import sys
import threading
import time
import types
import uuid
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import torch

from . import bytecode, objects
from .bytecode import Chain, LineAccesses
from .objects import ABSENT, Binding
from .snapshot import TABLES, Snapshot

_MUTATORS = {
    *("append", "appendleft", "extend", "extendleft", "insert", "add", "update", "setdefault"),
    *("pop", "popleft", "popitem", "remove", "discard", "clear", "sort", "reverse", "rotate"),
    *("move_to_end", "fill", "__setitem__", "__delitem__"),
}
_METHODS = ("method", "builtin_function_or_method", "cython_function_or_method")
_GENERATORS = (random.Random, np.random.RandomState, np.random.Generator, torch.Generator)
_DRAWS = "it draws random numbers from a generator that a graph cannot hold"
_VARYING: dict[int, str] = {
    **{
        id(f): "it reads the clock"
        for f in vars(time).values()
        if isinstance(f, types.BuiltinFunctionType)
    },
    **dict.fromkeys(map(id, (datetime.datetime, datetime.date)), "it reads the clock"),
    **dict.fromkeys(map(id, (os.urandom, uuid.uuid1, uuid.uuid4, np.random.default_rng)), _DRAWS),
    **dict.fromkeys(
        map(id, (torch.manual_seed, torch.seed, torch.set_rng_state)), "it seeds PyTorch"
    ),
    **dict.fromkeys(map(id, (open, input, np.load, torch.load)), "it reads a file"),
}
# These do nothing for an object that has been made.
_INERT = {
    "__init__",
    "__doc__",
    "__module__",
    "__annotations__",
    "__dict__",
    "__dataclass_fields__",
}
_BY_NAME = [*map(id, (getattr, hasattr, vars))]
_AUTOGRAD = [*map(id, (torch.is_grad_enabled, torch.is_inference_mode_enabled))]
# What these do is none of the model's business, whatever they call.
_MUTED = ("importlib.", "logging.", "warnings.", "weakref.", "sympy.", "torch._dynamo.")
_UNSEEN = (torch.cond.__code__, torch.while_loop.__code__)  # Dynamo reads their functions
_LOOKUP = torch.nn.Module.__getattr__.__code__  # it runs often, and reads only the tables
_APPLY = torch.autograd.Function.apply.__func__.__code__  # type: ignore[attr-defined]


class Untraceable(BaseException):
    """No graph can stand for the call. The model's own `except Exception` must not catch this."""


class SharedMutation(Untraceable):
    """The call changes a shared object. If that fills a cache, a later call may not."""


class Reads:
    """What the calls of one model have read so far."""

    def __init__(self) -> None:
        self.bindings: dict[tuple[int, str], Binding] = {}
        self.names = {*TABLES, "forward", "training", "__wrapped__"}  # of attributes
        self.classes: set[type] = set()  # those whose objects' attributes may all be read

    def roots(self) -> list[tuple[str, Binding]]:
        return [(binding.name, binding) for binding in list(self.bindings.values())]

    def include(self, owner: Any, name: str, value: Any) -> bool:
        """Return whether an attribute may matter. Others, such as a log of losses, go unwatched."""
        return (
            name in self.names
            or type(owner) in self.classes
            or object in self.classes
            or issubclass(type(value), torch.nn.Module | torch.Tensor)
        )


class Observer:
    def __init__(
        self, real: Snapshot, reads: Reads, for_real: Callable[[], AbstractContextManager[Any]]
    ) -> None:
        """`real` has the originals, and gets what else is read. `for_real` suspends the tracing."""
        self._real, self._reads, self._for_real = real, reads, for_real
        self._copies = Snapshot([])
        self.sees_gradients = False  # the model asks whether autograd follows it
        self.own_backward = ""  # the name of an autograd function that it calls
        self._codes: set[types.CodeType] = set()
        self._inner: set[types.CodeType] = set()  # of functions whose closures are the call's own
        self._cached: set[types.CodeType] = set()  # of those that `lru_cache` wraps
        self._muted = False
        self._refusal: Untraceable | None = None
        self._note_caches(real.nodes)

    @contextmanager
    def observing(self, copies: Snapshot) -> Iterator[None]:
        """Follow the block, which may change the `copies`."""
        self._copies = copies
        functions = copies.instances(types.FunctionType)
        self._inner |= {f.__code__ for f in functions if f not in self._real}
        self._bind_classes()
        before = sys.gettrace()
        with self._apart_from_collections():
            sys.settrace(self._called)
            try:
                yield
            finally:
                sys.settrace(before)
                self._bind_classes()
        if self._refusal:  # something has caught it, and the rest of the call went unobserved
            raise self._refusal

    @contextmanager
    def _apart_from_collections(self) -> Iterator[None]:
        """The garbage collector runs other people's code at any point."""
        thread, was_muted = threading.get_ident(), list[bool]()

        def starting(phase: str, _: Any) -> None:
            if phase == "start" and threading.get_ident() == thread:
                was_muted.append(self._muted)
                self._muted = True

        def stopping(phase: str, _: Any) -> None:
            if phase == "stop" and was_muted and threading.get_ident() == thread:
                self._muted = was_muted.pop()

        gc.callbacks.insert(0, starting)
        gc.callbacks.append(stopping)
        try:
            yield
        finally:
            gc.callbacks.remove(starting)
            gc.callbacks.remove(stopping)

    def _bind(self, owner: Any, name: str) -> Any:
        """Note that the call depends on a name in a class or in a dict, and return its value."""
        namespace = vars(owner) if issubclass(type(owner), type) else owner
        if (key := (id(owner), name)) not in self._reads.bindings:
            binding = self._reads.bindings[key] = Binding(namespace, name)
            count = len(self._real.nodes)
            self._real.add(name, binding)
            self._note_caches(list(self._real.nodes)[count:])
        return namespace.get(name, ABSENT)

    def _note_caches(self, numbers: Any) -> None:
        for value in (self._real.nodes[number].value for number in numbers):
            if type(value) is objects.CACHED_FUNCTION:
                self._cached.add(getattr(value.__wrapped__, "__code__", _APPLY))

    def _bind_classes(self) -> None:
        """Methods and class attributes are also read where no line names their object."""
        nodes = [*self._real.nodes.values(), *self._copies.nodes.values()]
        for cls in {type(node.value) for node in nodes if node.kind.base}:
            for base in cls.__mro__:
                names = self._reads.names.intersection(vars(base) if _is_models(base) else ())
                for name in sorted(names - _INERT):
                    self._class_attribute(cls, name)

    def _called(self, frame: types.FrameType, event: str, _: Any) -> Any:
        if self._muted:
            return None
        code, module = frame.f_code, _module_named(str(frame.f_globals.get("__name__")))
        if module.is_muted or code.co_name == "__del__":
            self._muted = True
            return _until_return(frame, lambda: setattr(self, "_muted", False))
        if code is _APPLY and torch.is_grad_enabled():
            self.own_backward = frame.f_locals["cls"].__name__
        elif code in _UNSEEN:
            self._read_unseen(frame)
        if module.is_machinery or code is _LOOKUP:
            return None
        if code not in self._codes:
            self._codes.add(code)
            self._reads.names.update(bytecode.names_in(code))
            self._inner.update(x for x in code.co_consts if isinstance(x, types.CodeType))
        if code in self._cached and not self._takes_copies(frame):  # others get the result too
            (stack := ExitStack()).enter_context(self._for_real())
            return _until_return(frame, stack.close)
        return None if module.is_standard else self._stepped

    def _takes_copies(self, frame: types.FrameType) -> bool:
        given = Snapshot(frame.f_locals.items()).nodes.values()
        return any(
            x.value in self._copies or isinstance(x.value, torch._subclasses.FakeTensor)
            for x in given
        )

    def _read_unseen(self, frame: types.FrameType) -> None:
        self._reads.classes.add(object)
        for function in Snapshot(frame.f_locals.items()).instances(types.FunctionType):
            for name in function.__globals__.keys() & function.__code__.co_names:
                self._bind(function.__globals__, name)

    def _stepped(self, frame: types.FrameType, event: str, _: Any) -> Any:
        if event == "line" and (line := bytecode.lines_of(frame.f_code).get(frame.f_lineno)):
            try:
                self._check(frame, line)
            except Untraceable as error:
                self._refusal = error
                raise
        return self._stepped

    def _check(self, frame: types.FrameType, line: LineAccesses) -> None:
        if line.assigns_global or (line.assigned and frame.f_code not in self._inner):
            raise SharedMutation(f"it changes {line.assigned[0]}")
        variables = frame.f_locals
        found = {chain: self._resolve(frame, variables, chain) for chain in line.chains}
        targets = [values[-1] for values in found.values() if values]
        ends = {*map(id, targets)}
        is_set = id(setattr) in ends or id(delattr) in ends
        if "__dict__" in line.names or not ends.isdisjoint(_BY_NAME):
            self._read_by_name(targets, line)
        if line.names & {"requires_grad", "grad_fn"} or not ends.isdisjoint(_AUTOGRAD):
            self.sees_gradients |= not frame.f_globals.get("__name__", "").startswith("torch.")
        for chain, values in found.items():
            for value in values:
                self._require_constant(value)
            if values:
                self._require_own(chain, values, is_set)

    def _read_by_name(self, values: list[Any], line: LineAccesses) -> None:
        """The line gets an attribute by a name that it holds, or that it computes."""
        self._reads.names.update(x for x in values if type(x) is str)
        if not line.has_text:
            self._reads.classes.update(type(x) for x in values if objects.kind_of(x).base)

    def _require_constant(self, value: Any) -> None:
        if objects.is_atom(type(value)):
            return
        owner = getattr(value, "__self__", None) if type(value).__name__ in _METHODS else value
        if issubclass(type(owner), _GENERATORS) or (
            type(value) is type and issubclass(value, _GENERATORS)
        ):
            raise Untraceable(_DRAWS)
        if reason := _VARYING.get(id(value)):
            raise Untraceable(reason)
        if (
            value in self._real
            and hasattr(type(value), "__next__")
            and not objects.kind_of(value).base
        ):
            raise Untraceable(f"it uses the {type(value).__name__} {self._real.path(value)}")
        if value is os.getenv:
            self._bind(vars(os), "environ")

    def _require_own(self, chain: Chain, values: list[Any], is_set: bool) -> None:
        """Refuse a write to what is not a part of the copy."""
        target = values[-1]
        if isinstance(target, torch.Tensor) and chain.store != "STORE_ATTR":
            return  # the trace sees it
        if chain.store:
            is_written = target is type or self._is_shared(target)
        elif len(values) < len(chain.names) and chain.names[len(values)] in _MUTATORS:
            is_container = isinstance(target, (*objects.CONTAINERS, np.ndarray, bytearray))
            is_written = is_container and self._is_shared(target)
        else:
            is_written = is_set and bool(objects.kind_of(target).base) and self._is_shared(target)
        if is_written:
            raise SharedMutation(f"it changes {'.'.join(chain.names[: len(values)])}")

    def _is_shared(self, value: Any) -> bool:
        return value in self._real or issubclass(type(value), type | types.ModuleType)

    def _resolve(self, frame: types.FrameType, variables: Any, chain: Chain) -> list[Any]:
        """Return the value of each name, as far as that needs none of the objects' own code."""
        name, scope = chain.names[0], frame.f_globals
        if not chain.is_global:
            value = variables.get(name, ABSENT)
        elif name in scope:
            value = self._bind(scope, name)
        else:
            value = vars(builtins).get(name, ABSENT)
        values = [] if value is ABSENT else [value]
        for name in chain.names[1:]:
            if value is ABSENT or (value := self._attribute(value, name)) is ABSENT:
                break
            values.append(value)
        return values

    def _attribute(self, owner: Any, name: str) -> Any:
        cls = type(owner)
        if issubclass(cls, types.ModuleType):
            own = objects.dict_of(owner)
            return self._bind(own, name) if name in own else ABSENT
        if issubclass(cls, type):
            return self._class_attribute(owner, name)
        if name == "__class__":
            return cls
        if objects.is_atom(cls) or issubclass(cls, torch.Tensor):
            return ABSENT
        own = owner.__dict__ if issubclass(cls, threading.local) else objects.dict_of(owner)
        if name == "__dict__":
            return owner
        if name in own:
            return own[name]
        for table in TABLES if issubclass(cls, torch.nn.Module) else ():
            if name in own.get(table, ()):
                return own[table][name]
        value = self._class_attribute(cls, name)
        return ABSENT if hasattr(type(value), "__get__") else value

    def _class_attribute(self, cls: type, name: str) -> Any:
        for n, base in enumerate(cls.__mro__):
            if name in vars(base):
                for each in filter(_is_models, cls.__mro__[: n + 1] if _is_models(base) else ()):
                    self._bind(each, name)  # a subclass may come to hide it
                return vars(base)[name]
        return ABSENT


class _Module(NamedTuple):
    is_muted: bool
    is_machinery: bool  # PyTorch's or ours
    is_standard: bool


@lru_cache(1024)
def _module_named(name: str) -> _Module:
    package = name.partition(".")[0]
    return _Module(
        f"{name}.".startswith(_MUTED),
        package == "strop" or objects.is_pytorchs_own(name),
        package in sys.stdlib_module_names,
    )


def _is_models(cls: type) -> bool:
    """Return whether a user might change the class."""
    is_standard = cls.__module__.partition(".")[0] in sys.stdlib_module_names
    return not (is_standard or cls is torch.nn.Module or objects.is_pytorchs_own(cls.__module__))


def _until_return(frame: types.FrameType, then: Callable[[], None]) -> Callable[..., Any]:
    frame.f_trace_lines = False

    def traced(frame: types.FrameType, event: str, _: Any) -> Any:
        if event == "return":
            then()
        return traced

    return traced


@contextmanager
def unobserved() -> Iterator[None]:
    """Let a block that runs none of the model's code go at full speed."""
    before = sys.gettrace()
    sys.settrace(None)
    try:
        yield
    finally:
        sys.settrace(before)
