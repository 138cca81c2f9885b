"""This machine's name, and the most multiply-adds that it can do in a second."""

import ctypes
import os
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

import llvmlite.binding as llvm
from llvmlite import ir

from strop.lowering.target import host
from strop.runtime.loader import Library, initialize

_STEPS = 20_000_000  # some 50 ms, beside which starting a thread is nothing
_ATTEMPTS = 10


def cpu_name() -> str:
    """A virtual machine's own name for its CPU is often vague, so add LLVM's."""
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{names[0]} ({host().cpu})" if names else host().cpu


def peak_multiply_adds(threads: int) -> float:
    """Return the best rate of a bare float32 loop that runs on this many threads at once."""
    target = host()
    # Enough independent sums to hide the instruction's latency, and few enough for the registers.
    lanes, sums = target.tiling.lanes, target.tiling.registers * 3 // 4
    initialize()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.flags)
    library = Library(machine.emit_object(llvm.parse_assembly(_loop(lanes, sums))), ["spin"])
    spin = ctypes.CFUNCTYPE(None, ctypes.c_int64)(library["spin"])  # it releases the GIL

    cpus = sorted(os.sched_getaffinity(0))

    def pinned(number: int) -> None:
        # The scheduler can leave threads that have just woken on one core for the whole loop.
        os.sched_setaffinity(0, [cpus[number % len(cpus)]])
        spin(_STEPS)

    def seconds() -> float:
        start = perf_counter()
        list(pool.map(pinned, range(threads)))
        return perf_counter() - start

    with ThreadPoolExecutor(threads) as pool:
        return threads * _STEPS * sums * lanes / min(seconds() for _ in range(_ATTEMPTS))


def _loop(lanes: int, sums: int) -> str:
    """Return `spin(steps)`, whose every step adds a product to each of `sums` vectors."""
    module, vector, index = ir.Module(), ir.VectorType(ir.FloatType(), lanes), ir.IntType(64)
    fma = ir.Function(module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32")
    spin = ir.Function(module, ir.FunctionType(ir.VoidType(), [index]), "spin")
    entry, body, end = (spin.append_basic_block(name) for name in ("entry", "body", "end"))
    # The sums start and end in memory that others could see, so none can be folded or dropped.
    cells = [ir.GlobalVariable(module, vector, f"cell{n}") for n in range(sums + 1)]
    for cell in cells:
        cell.initializer = vector([1.0] * lanes)

    code = ir.IRBuilder(entry)
    factor, *firsts = (code.load(cell) for cell in cells)
    code.branch(body)

    code.position_at_end(body)
    step, *carried = code.phi(index), *(code.phi(vector) for _ in firsts)
    totals = [code.call(fma, [factor, factor, total]) for total in carried]
    done = code.add(step, index(1))
    for phi, first, later in zip(
        [step, *carried], [index(0), *firsts], [done, *totals], strict=True
    ):
        phi.add_incoming(first, entry)
        phi.add_incoming(later, body)
    code.cbranch(code.icmp_signed("<", done, spin.args[0]), body, end)

    code.position_at_end(end)
    for total, cell in zip(totals, cells[1:], strict=True):
        code.store(total, cell)
    code.ret_void()
    return str(module)
