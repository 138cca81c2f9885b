"""Branches and loops on data, around any of the other operators."""

from ..draft import Draft, Value, require
from ..graph import Block
from . import elementwise, indexing, movement, products, reductions, windows, writes

_FAMILIES = (elementwise, movement, reductions, products, windows, indexing, writes)
_INNER = [op for family in _FAMILIES for op, share in family.SHARES.items() for _ in range(share)]


def _condition(g: Draft) -> Value:
    x = g.pick("fi", range(7))
    first = g.add(f"{x}.flatten()[0].clone()", f"Gather(Reshape({x}, [-1]), 0)")
    return g.add(f"{first} > 0", f"Greater({first}, {g.scalar(0, x)})")


def _block(g: Draft, control: Value, is_loop: bool) -> None:
    start = g.pick(ranks=range(7))
    steps, values = len(g.steps), len(g.values)
    counter = g.bind(g.weight([], "int64", lambda *_: 0)).name if is_loop else ""
    carried = g.bind(start)
    for _ in range(g.one(1, 1, 2, 3)):
        g.attempt(g.one(branch, loop) if g.chance(0.08) else g.one(*_INNER))
    end = g.values[-1]
    require(end.ndim == start.ndim and end != carried)
    end = g.cast(end, start.dtype)
    stop = _condition(g).name if is_loop and g.chance(0.2) else ""
    results = (g.name(), g.name()) if is_loop and g.chance(0.25) else (g.name(),)
    body = g.steps[steps:]
    del g.steps[steps:], g.values[values:]
    g.append(Block(results, control.name, start.name, carried.name, body, end.name, counter, stop))


def branch(g: Draft) -> None:
    require(g.form in ("script", "onnx"))
    _block(g, _condition(g) if g.chance() else g.input([], "bool"), is_loop=False)


def loop(g: Draft) -> None:
    require(g.form in ("script", "onnx"))
    count = g.given([], "int64", lambda *_: g.one(0, 1, 2, 3, 3, 4, 18))
    _block(g, count, is_loop=True)


SHARES = {branch: 3, loop: 4}
