"""This machine's name, and the most that it can multiply or read in a second."""

import ctypes
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from time import perf_counter

import llvmlite.binding as llvm
from llvmlite import ir

from strop.lowering.target import host
from strop.runtime.native.loader import Library
from strop.runtime.native.memory import aligned
from strop.support.processor import native_llvm

_STEPS = 20_000_000  # some 50 ms, beside which starting a thread is nothing
_ATTEMPTS = 10


def cpu_name() -> str:
    """A virtual machine's own name for its CPU is often vague, so add LLVM's."""
    names = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return f"{names[0]} ({host().cpu})" if names else host().cpu


def has_bfloat16() -> bool:
    return any(map(llvm.get_host_cpu_features().get, ("avx512bf16", "amx-bf16", "bf16")))


def peak_multiply_adds(threads: int) -> float:
    """Return the best rate of a bare float32 loop that runs on this many threads at once."""
    # Enough independent sums to hide the instruction's latency, and few enough for the registers.
    lanes, sums = host().tiling.lanes, host().tiling.registers * 3 // 4
    return threads * _STEPS * sums * lanes / _seconds(_loop(lanes, sums), [(_STEPS, 0)] * threads)


def read_bandwidth(threads: int, nbytes: int) -> float:
    """Return the most bytes a second that the threads read, each from its part of a block."""
    lanes = host().tiling.lanes
    parts = [aligned(max(nbytes // threads, 1 << 16)) for _ in range(threads)]
    for part in parts:
        part.fill(0)  # pages that were never written would all be the same one

    def rate(streams: int) -> float:
        steps = parts[0].size // (4 * lanes * streams)
        calls = [(steps, part.ctypes.data) for part in parts]
        return threads * steps * streams * 4 * lanes / _seconds(_loop(lanes, streams, True), calls)

    # How many streams at once suit a core's prefetchers depends on the CPU.
    return max(map(rate, (1, 2, 4, 8)))


def _seconds(code: str, calls: Sequence[tuple[int, int]]) -> float:
    """Return the least time for these calls of `spin`, each on a core of its own."""
    native_llvm()
    target = host()
    machine = llvm.Target.from_triple(target.triple).create_target_machine(target.cpu, target.flags)
    library = Library(machine.emit_object(llvm.parse_assembly(code)), ["spin"])
    signature = ctypes.CFUNCTYPE(None, ctypes.c_int64, ctypes.c_void_p)  # it releases the GIL
    spin, cpus = signature(library["spin"]), sorted(os.sched_getaffinity(0))

    def pinned(number: int) -> None:
        # The scheduler can leave threads that have just woken on one core for the whole loop.
        os.sched_setaffinity(0, [cpus[number % len(cpus)]])
        spin(*calls[number])

    def seconds() -> float:
        start = perf_counter()
        list(pool.map(pinned, range(len(calls))))
        return perf_counter() - start

    with ThreadPoolExecutor(len(calls)) as pool:
        return min(seconds() for _ in range(_ATTEMPTS))


def _loop(lanes: int, sums: int, reads: bool = False) -> str:
    """Return `spin(steps, memory)`, whose every step adds a product to each of `sums` vectors.

    With `reads`, each sum takes one of its factors from its own stretch of the memory.
    """
    module, vector, index = ir.Module(), ir.VectorType(ir.FloatType(), lanes), ir.IntType(64)
    fma = ir.Function(module, ir.FunctionType(vector, [vector] * 3), f"llvm.fmuladd.v{lanes}f32")
    spin = ir.Function(module, ir.FunctionType(ir.VoidType(), [index, vector.as_pointer()]), "spin")
    steps, memory = spin.args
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
    totals = []
    for number, total in enumerate(carried):
        position = code.add(code.mul(steps, index(number)), step)
        other = code.load(code.gep(memory, [position])) if reads else factor
        totals.append(code.call(fma, [factor, other, total]))
    done = code.add(step, index(1))
    for phi, first, later in zip(
        [step, *carried], [index(0), *firsts], [done, *totals], strict=True
    ):
        phi.add_incoming(first, entry)
        phi.add_incoming(later, body)
    code.cbranch(code.icmp_signed("<", done, steps), body, end)

    code.position_at_end(end)
    for total, cell in zip(totals, cells[1:], strict=True):
        code.store(total, cell)
    code.ret_void()
    return str(module)
