"""What each line of a function names, and what it stores into."""

import dis
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from types import CodeType
from typing import NamedTuple

_ATTRIBUTES = ("LOAD_ATTR", "LOAD_METHOD")
_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "DELETE_ATTR", "DELETE_SUBSCR")
_SKIPPED = ("EXTENDED_ARG", "PUSH_NULL")


class Chain(NamedTuple):
    """A variable and some attributes, such as `self.config.scale`."""

    is_global: bool
    names: tuple[str, ...]
    store: str = ""  # the instruction that stores into it, or into something that it leads to


class LineAccesses(NamedTuple):
    chains: Sequence[Chain]
    names: frozenset[str]  # all that are in the chains
    assigned: Sequence[str]  # globals, and the variables of enclosing functions
    assigns_global: bool
    has_text: bool  # a constant that could be an attribute's name, and no text that is put together


@lru_cache(4096)
def lines_of(code: CodeType) -> dict[int | None, LineAccesses]:
    by_line = defaultdict[int | None, list[dis.Instruction]](list)
    instructions = [each for each in dis.get_instructions(code) if each.opname not in _SKIPPED]
    for each in instructions:
        by_line[each.positions and each.positions.lineno].append(each)
    stores = {_start(each): each.opname for each in instructions if each.opname in _STORES}
    chains = defaultdict[int | None, list[Chain]](list)
    for first, chain in _chains(instructions):
        start = _start(first)
        chains[start[0]].append(chain._replace(store=stores.get(start, "")))
    return {number: _line(code, each, chains[number]) for number, each in by_line.items()}


def _start(instruction: dis.Instruction) -> tuple[int | None, int | None]:
    """A store's position is that of its target, which starts with the variable that it is in."""
    position = instruction.positions or dis.Positions()
    return position.lineno, position.col_offset


def _chains(instructions: Sequence[dis.Instruction]) -> Iterator[tuple[dis.Instruction, Chain]]:
    for n, first in enumerate(instructions):
        is_global = first.opname in ("LOAD_GLOBAL", "LOAD_NAME")
        if not (is_global or "LOAD_FAST" in first.opname or first.opname == "LOAD_DEREF"):
            continue
        *others, name = first.argval if isinstance(first.argval, tuple) else [first.argval]
        yield from ((first, Chain(False, (other,))) for other in others)
        names = [name]
        while (n := n + 1) < len(instructions) and instructions[n].opname in _ATTRIBUTES:
            names.append(instructions[n].argval)
        yield first, Chain(is_global, tuple(names))


def _line(
    code: CodeType, instructions: Sequence[dis.Instruction], chains: Sequence[Chain]
) -> LineAccesses:
    def arguments(*opnames: str) -> list[str]:
        return [each.argval for each in instructions if each.opname.startswith(opnames)]

    outer = [name for name in arguments("STORE_DEREF", "DELETE_DEREF") if name in code.co_freevars]
    own = arguments("STORE_GLOBAL", "DELETE_GLOBAL")
    texts = [x for x in arguments("LOAD_CONST") if isinstance(x, str) and x.isidentifier()]
    is_built = arguments("BUILD_STRING", "FORMAT_", "BINARY_OP") or "format" in arguments(
        *_ATTRIBUTES
    )
    names = frozenset(name for chain in chains for name in chain.names)
    return LineAccesses(chains, names, [*own, *outer], bool(own), bool(texts) and not is_built)


def names_in(code: CodeType) -> Iterator[str]:
    """Yield all that the code could use as an attribute's name without putting it together."""
    yield from (code.co_name, *code.co_names)
    pending = list(code.co_consts)
    while pending:
        if isinstance(constant := pending.pop(), str):
            yield constant
        elif isinstance(constant, tuple | frozenset):
            pending += constant
