"""The one global table of converters."""

import inspect
import re
import sys
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property, partial
from importlib import import_module
from importlib.metadata import entry_points
from typing import Any, TypeVar

from strop.errors import StropError, UnsupportedError, warn
from strop.support.locks import new_lock

F = TypeVar("F", bound=Callable[..., Any])


@dataclass(frozen=True)
class Node:
    """The source node that is being converted."""

    schema: str
    place: str
    outputs: int
    opset: int | None = None


class Incomplete(Exception):
    """A subgraph has no results, for refusals that are recorded already."""

    def __init__(self, retract: Callable[[], Callable[[], None]]) -> None:
        self.retract = retract  # forgets them to try another way, and returns how to undo that


@dataclass(frozen=True, eq=False)
class Converter:
    """A function, and the operator that it converts."""

    name: str  # "aten::add", "onnx::Add"
    overload: str | None  # "Tensor"; "" for the default overload; None for all of them
    since: int | None  # the first opset; it holds until another converter's
    function: Callable[..., Any]
    built_in: bool
    module: str  # that it is converted in
    _forms: set[Hashable] = field(default_factory=set, repr=False)  # of the calls that fit

    @property
    def key(self) -> str:
        return self.name if self.overload is None else f"{self.name}.{self.overload or 'default'}"

    @cached_property
    def signature(self) -> inspect.Signature:
        return inspect.signature(self.function)

    def __call__(self, node: Node, arguments: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        if (form := (len(arguments), *keywords)) not in self._forms:
            try:
                self.signature.bind(*arguments, **keywords)
            except TypeError as error:
                raise UnsupportedError(f"its converter does not fit this node: {error}") from None
            self._forms.add(form)
        token = _node.set(node)
        try:
            return self.function(*arguments, **keywords)
        finally:
            _node.reset(token)


_node: ContextVar[Node] = ContextVar("node")
_stock_only: ContextVar[bool] = ContextVar("stock_only", default=False)
_converters: dict[str, list[Converter]] = {}
_plugin_lock = new_lock()  # a plug-in may look converters up as it loads
_plugins_loaded = False
_KEY = re.compile(r"(?P<name>[^\s:()]+::[^\s:.()]+)(?:\.(?P<overload>\w+))?(?P<schema>\(.*)?", re.S)


def current_node() -> Node:
    """Return the node that the running converter was called for."""
    try:
        return _node.get()
    except LookupError:
        raise StropError("current_node() works only inside a converter") from None


def parse_key(key: str) -> tuple[str, str | None]:
    """Return the operator and the overload that a key or a schema names."""
    if not isinstance(key, str) or not (match := _KEY.fullmatch(key.strip())):
        raise StropError(
            f"{key!r} is not an operator's key, such as 'aten::relu', 'aten::add.Tensor', "
            "'onnx::Relu' or a whole schema"
        )
    overload = match["overload"] or ("" if match["schema"] else None)
    name = re.sub(r"^ai\.onnx::", "onnx::", match["name"])
    return name, "" if overload == "default" else overload


def converter(*keys: str, since: int | None = None, override: bool = False) -> Callable[[F], F]:
    """Register the decorated function as the converter of these operators.

    A user's converter shadows a built-in one. A second one for the same key and `since` is an
    error, unless it has `override=True`.
    """
    return _registering(keys, since, override, sys._getframe(1).f_globals.get("__name__", ""))


def for_each(cases: Mapping[Any, Any], *, since: int | None = None) -> Callable[[F], F]:
    """Register the decorated function for operators that differ only in its first argument.

    `cases` has that argument under each operator's key, or under a tuple of keys.
    """
    caller = sys._getframe(1).f_globals["__name__"]

    def register(function: F) -> F:
        for keys, argument in cases.items():
            keys = keys if isinstance(keys, tuple) else [keys]
            _registering(keys, since, False, caller)(partial(function, argument))
        return function

    return register


def _registering(
    keys: Sequence[str], since: int | None, override: bool, caller: str
) -> Callable[[F], F]:
    if not keys:
        raise StropError("converter() needs an operator's key, such as 'aten::relu'")
    operators = [parse_key(key) for key in keys]
    # By who registers it: we register the builder's functions, and a user may register ours.
    built_in = caller.startswith("strop.converters.")
    if override:  # what it replaces may be a plug-in's
        _load_plugins()

    def register(function: F) -> F:
        module = caller if built_in else getattr(function, "__module__", caller)
        added = [Converter(*operator, since, function, built_in, module) for operator in operators]
        rivals = [
            old
            for new in added
            for old in _converters.get(new.name, ())
            if (old.overload, old.since or 1, old.built_in)
            == (new.overload, since or 1, new.built_in)
        ]
        if rivals and not override:
            raise StropError(
                f"{rivals[0].key} already has the converter {rivals[0].function!r}; "
                "pass override=True to replace it"
            )
        for new in added:
            kept = [old for old in _converters.get(new.name, ()) if old not in rivals]
            _converters[new.name] = [*kept, new]
        if inspect.isfunction(function) and function.__module__ == caller and not built_in:
            vars(function)["_is_converter"] = True  # `custom_vjp` must come before this
        return function

    return register


def _load_plugins() -> None:
    """Import what packages name in the entry-point group `strop.converters`, once."""
    global _plugins_loaded
    with _plugin_lock:
        if _plugins_loaded:
            return
        _plugins_loaded, failures = True, []
        for entry in sorted(entry_points(group="strop.converters"), key=lambda e: e.name):
            before = dict(_converters)
            try:
                entry.load()
            except Exception as error:
                # Half of a plug-in is nothing that its author has tested.
                _converters.update(_without_new_plugins(before))
                package = f" of {entry.dist.name}" if entry.dist else ""
                failures.append(
                    f"the converter plug-in {entry.name!r} ({entry.value}){package} did not load, "
                    f"and is ignored: {type(error).__name__}: {error}"
                )
        for failure in failures:
            warn(failure)


def _without_new_plugins(before: Mapping[str, list[Converter]]) -> dict[str, list[Converter]]:
    """Return the earlier table, with the built-in converters that were imported since."""
    return {
        name: list(dict.fromkeys([*before.get(name, ()), *(c for c in now if c.built_in)]))
        for name, now in _converters.items()
    }


def find(name: str, overload: str = "", opset: int | None = None) -> Converter | None:
    """Return a node's converter: a user's first, then an exact overload's, then the newest."""
    _load_plugins()
    fitting = [
        entry
        for entry in _converters.get(name, ())
        if entry.overload in (None, overload) and (opset is None or (entry.since or 1) <= opset)
        if not _stock_only.get() or entry.built_in
    ]
    if len(fitting) == 1:
        return fitting[0]
    return max(
        fitting, key=lambda c: (not c.built_in, c.overload is not None, c.since or 1), default=None
    )


def is_stock() -> bool:
    """Return whether no converter but strop's own is registered or installed."""
    entries = [entry for each in list(_converters.values()) for entry in each]
    return all(entry.built_in for entry in entries) and not entry_points(group="strop.converters")


@contextmanager
def stock_only() -> Iterator[None]:
    """Hide users' converters from this thread."""
    token = _stock_only.set(True)
    try:
        yield
    finally:
        _stock_only.reset(token)


def registered() -> Iterator[Converter]:
    """Yield every converter, the built-in ones and the plug-ins' included, sorted by key."""
    import_module("strop.converters.aten")
    import_module("strop.converters.onnx")
    import_module("strop.converters.stablehlo")
    _load_plugins()
    for name in sorted(_converters):
        yield from sorted(_converters[name], key=lambda c: (c.key, c.since or 1))
