"""Branches and loops."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count as counting
from itertools import islice
from typing import Any

from strop import mhlo_builder as hlo
from strop.converters import tensor_lists
from strop.converters.registry import Incomplete, converter, current_node
from strop.errors import ModelError, UnsupportedError
from strop.mhlo_builder import Dim, Tensor
from strop.mhlo_builder.core.builder import current
from strop.mhlo_builder.core.folding import known
from strop.mhlo_builder.ops.control.branches import Mismatch
from strop.mhlo_builder.ops.evaluation import needs_data
from strop.mhlo_builder.ops.movement import select

from .conventions import Value, one_of, scalar, takes_runs

Subgraph = Callable[..., list[Value]]
_MOST_UNROLLED = 4096  # iterations


@converter("onnx::If")
def if_(condition: Tensor, *, then_branch: Subgraph, else_branch: Subgraph) -> list[Value]:
    """Limit: where data decides, the graph that it is in must give the same ranks and sequence
    lengths after either branch.
    """
    given: list[list[Value]] = []

    def flattened(branch: Subgraph) -> list[Tensor]:
        given.append([tensor_lists.expanded(x) if isinstance(x, list) else x for x in branch()])
        if _structure(given[0]) != _structure(given[-1]):
            raise Mismatch("the branches give sequences of different lengths")
        return [x for value in given[-1] for x in _tensors(value)]

    try:
        with current().attempt(current_node().place):
            flat = hlo.cond(
                condition, partial(flattened, then_branch), partial(flattened, else_branch)
            )
    except Mismatch:
        if needs_data(condition):
            raise
        return (then_branch if scalar(condition) else else_branch)()
    tensors = iter(flat)
    return [_like(value, tensors) for value in given[0]]


def _tensors(value: Value) -> list[Tensor]:
    return [value] if isinstance(value, Tensor) else value or []


def _structure(values: Sequence[Value]) -> list[object]:
    return [len(value) if isinstance(value, list) else type(value) for value in values]


def _like(value: Value, tensors: Iterator[Tensor]) -> Value:
    if isinstance(value, list):
        return list(islice(tensors, len(value)))
    return None if value is None else next(tensors)


@converter("onnx::Loop")
@takes_runs
def loop(most: Tensor | None, going: Tensor | None, *carried: Value, body: Subgraph) -> list[Value]:
    """Limit: one that carries an optional, changes a rank, or does more to a sequence than append
    to it is unrolled, so no data may end it.
    """
    if any(x is None for x in carried):
        return _unrolled(most, going, list(carried), body)
    reason: Exception
    try:
        with current().attempt(current_node().place):
            return _generated(most, going, carried, body)
    except Incomplete as error:
        reason, reinstate = error, error.retract()
    except UnsupportedError as error:
        reason, reinstate = error, lambda: None
    with suppress(UnsupportedError):
        return _unrolled(most, going, list(carried), body)
    reinstate()
    raise reason


def _generated(
    most: Tensor | None, going: Tensor | None, carried: Sequence[Any], body: Subgraph
) -> list[Value]:
    n, yes, is_inner = len(carried), hlo.constant(True), current().facts.later_than_now()
    lists = [k for k, x in enumerate(carried) if isinstance(x, list)]
    limit = None if most is None else hlo.reshape(most, [])
    count = None if limit is None or known(limit) is None else hlo.min_size(scalar(limit), 2**62)

    def allows(i: Dim, flag: Tensor | None) -> Tensor:
        flag = yes if going is None or flag is None else hlo.reshape(flag, [])
        return flag if limit is None or count is not None else flag & (limit > i)

    def iteration(i: Dim, *state: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        tensors = iter(state)
        given = [[tensor_lists.EARLIER] if k in lists else next(tensors) for k in range(n)]
        results: list[Any] = _step(body, i, going, given)
        grown = [tensor_lists.appended(results[1 + k], is_inner) for k in lists]
        flag, *rest = _only_tensors(
            [x for k, x in enumerate(results, -1) if k not in lists], len(state) + 1
        )
        return allows(i + 1, flag), rest[: len(state)], [*grown, *rest[len(state) :]]

    start = [x for x in carried if isinstance(x, Tensor)]
    last, stacked = map(iter, hlo.loop(iteration, start, count, allows(0, going)))
    ends: list[Any] = [  # a body that can only raise stacks nothing
        [*x, *(tensor_lists.Run(tensor_lists.flattened(y)) for y in islice(stacked, 1))]
        if isinstance(x, list)
        else next(last)
        for x in carried
    ]
    return [*ends, *stacked]


def _step(body: Subgraph, i: Dim, going: Tensor | None, carried: Sequence[Any]) -> list[Value]:
    true = hlo.full([] if going is None else [1] * going.ndim, True, hlo.bool_)
    if len(results := body(hlo.constant(i), true, *carried)) <= len(carried):
        raise ModelError(
            f"the body must give at least {len(carried) + 1} values, at {current_node().place}"
        )
    return results


def _only_tensors(values: Sequence[Value], least: int) -> list[Tensor]:
    tensors = [x for x in values if isinstance(x, Tensor)]
    if len(tensors) < max(len(values), least):
        raise ModelError(f"the body must give at least {least} tensors, at {current_node().place}")
    return tensors


def _unrolled(
    most: Tensor | None, going: Tensor | None, carried: list[Value], body: Subgraph
) -> list[Value]:
    steps, goes_on = list[list[Tensor]](), going is None or scalar(going)
    for i in counting():
        if not goes_on or (most is not None and scalar(most) <= i):
            break
        if i == _MOST_UNROLLED or (
            going is None and (most is None or scalar(most) > _MOST_UNROLLED)
        ):
            raise UnsupportedError(f"an unrolled loop has more than {_MOST_UNROLLED} iterations")
        flag, *results = _step(body, i, going, carried)
        goes_on = going is None or scalar(*_only_tensors([flag], 1))
        carried, own = results[: len(carried)], results[len(carried) :]
        steps.append(_only_tensors(own, 0))
    if not steps and current_node().outputs > len(carried):
        raise UnsupportedError("an unrolled loop has no iterations to stack the results of")
    return [*carried, *(hlo.stack(column, 0) for column in zip(*steps, strict=True))]


def _common_length(tensors: Sequence[Tensor], what: str) -> Dim:
    hlo.require_at_least(min((x.ndim for x in tensors), default=0), 1, "a scanned input's rank")
    for x in tensors:
        hlo.require_equal(x.shape[0], tensors[0].shape[0], what)
    return tensors[0].shape[0]


def _each(given: Sequence[int], count: int) -> Sequence[int]:
    if given and len(given) != count:
        raise ModelError(f"{list(given)} should have {count} entries, at {current_node().place}")
    return given or [0] * count


@converter("onnx::Scan", since=9)
def scan(
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    scan_input_axes: Sequence[int] = (),
    scan_input_directions: Sequence[int] = (),
    scan_output_axes: Sequence[int] = (),
    scan_output_directions: Sequence[int] = (),
) -> list[Tensor]:
    n, m = len(inputs) - num_scan_inputs, num_scan_inputs
    one_of("num_scan_inputs", m, *range(1, len(inputs) + 1))
    for direction in (*scan_input_directions, *scan_output_directions):
        one_of("directions", direction, 0, 1)
    ways = zip(inputs[n:], _each(scan_input_axes, m), _each(scan_input_directions, m), strict=True)
    scanned = [hlo.flip(hlo.move_axes(x, axis, 0), [0] * back) for x, axis, back in ways]

    def iteration(i: Dim, *state: Tensor) -> tuple[list[Tensor], list[Tensor]]:
        results = _only_tensors(body(*state, *(select(x, 0, i) for x in scanned)), n)
        return results[:n], results[n:]

    last, stacked = hlo.scan(iteration, inputs[:n], _common_length(scanned, "the scanned lengths"))
    k = len(stacked)
    ways = zip(stacked, _each(scan_output_axes, k), _each(scan_output_directions, k), strict=True)
    return [*last, *(hlo.move_axes(hlo.flip(x, [0] * back), 0, axis) for x, axis, back in ways)]


@converter("onnx::Scan", since=8)
def scan_8(
    lengths: Tensor | None,
    *inputs: Tensor,
    body: Subgraph,
    num_scan_inputs: int,
    directions: Sequence[int] = (),
) -> list[Tensor]:
    """Every input and output has a batch axis."""

    def item(b: Dim) -> tuple[list[Tensor], list[Tensor]]:
        rows, n = [select(x, 0, b) for x in inputs], len(inputs) - num_scan_inputs
        total = _common_length(rows[n:], "the scanned lengths")
        length = total if lengths is None else hlo.size_from(select(lengths, 0, b))
        results = scan(
            *rows[:n],
            *(hlo.narrow(x, 0, 0, length) for x in rows[n:]),
            body=body,
            num_scan_inputs=num_scan_inputs,
            scan_input_directions=directions,
        )
        rest = (hlo.pad(x, [(0, total - length), *[(0, 0)] * (x.ndim - 1)]) for x in results[n:])
        return [], [*results[:n], *rest]

    return hlo.scan(item, [], _common_length(inputs, "the batch sizes"))[1]
