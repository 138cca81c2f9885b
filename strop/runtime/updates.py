"""Choose the outputs to compute in the memory of the input that they update."""

from itertools import takewhile

from .program import Program


def in_place_updates(program: Program) -> dict[int, int]:
    """Map those outputs to their inputs. There are none if a call could fail after a write.

    Only scatters write to such an input. A call fails at a check, or where it has to allocate.
    """
    before_writes = takewhile(lambda kernel: kernel.kind != "scatter", program.kernels)
    early_checks = sum(kernel.kind == "check" for kernel in before_writes)
    if program.slots or len(program.checks) > early_checks:
        return {}
    return {n: x.updates for n, x in enumerate(program.outputs) if x.updates is not None}
