"""The process's thread pool, and how many of its threads a model uses by default."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.resources import files
from itertools import product
from pathlib import Path, PurePosixPath
from string import Template

from strop.errors import StropError
from strop.support.locks import at_fork, new_lock
from strop.support.processor import native_llvm

from .loader import Library

MOST_THREADS = 1024
_MOST_JOBS = 16  # at a time. Any further caller works alone
_SPINS = 8192  # a few hundred microseconds: longer than the gaps within a call
_QUOTA_FILES = [("", "cpu.max"), ("cpu", "cpu.cfs_quota_us", "cpu.cfs_period_us")]  # cgroup 2, 1
_X86 = {
    "pause": "call void @llvm.x86.sse2.pause()",
    "read_float_mode": "call void @llvm.x86.sse.stmxcsr(ptr %cell)",
    "write_float_mode": "call void @llvm.x86.sse.ldmxcsr(ptr %cell)",
    "flush_bits": 0x8040,  # flush to zero, and denormals are zero
}
_ARM = {
    "pause": "call void @llvm.aarch64.hint(i32 1)",
    "read_float_mode": "%fpcr = call i64 @llvm.aarch64.get.fpcr()\n  store i64 %fpcr, ptr %cell",
    "write_float_mode": "call void @llvm.aarch64.set.fpcr(i64 %new)",
    "flush_bits": 1 << 24,
}
_lock = new_lock()
recalled: bytes | None = None  # its object code, if a cache has given that


def parallel_for() -> int:
    """Return the address of the pool's entry."""
    with _lock:
        return _load()["strop_parallel_for"]


@contextmanager
def subnormals_flushed() -> Iterator[None]:
    """Have this thread, and the workers as they help it, take subnormal numbers for zero."""
    with _lock:
        flush = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64)(_load()["strop_flush_subnormals"])
    before = flush(1)
    try:
        yield
    finally:
        flush(before)


def llvm_ir(triple: str) -> str:
    """Return the pool's source for a kind of CPU."""
    return Template(files(__package__).joinpath("pool.ll").read_text(encoding="utf-8")).substitute(
        _X86 if triple.startswith("x86") else _ARM,
        most_threads=MOST_THREADS,
        most_jobs=_MOST_JOBS,
        spins=_SPINS,
    )


def object_code() -> bytes:
    """Return the pool as compiled for this machine."""
    llvm = native_llvm()
    target = llvm.Target.from_default_triple()
    machine = target.create_target_machine(reloc="pic", codemodel="default")
    return machine.emit_object(llvm.parse_assembly(llvm_ir(llvm.get_process_triple())))


@cache
def _load() -> Library:
    code = recalled or object_code()
    library = Library(code, ["strop_flush_subnormals", "strop_parallel_for", "strop_reset_pool"])
    library.keep_forever()  # the workers wait inside it
    reset = ctypes.CFUNCTYPE(None)(library["strop_reset_pool"])
    reset()
    at_fork(after_in_child=reset)
    return library


def checked_threads(threads: int | None) -> int:
    """Return the number of threads that the option asks for."""
    if threads is not None and not (isinstance(threads, int) and 1 <= threads <= MOST_THREADS):
        raise StropError(f"threads must be an integer from 1 to {MOST_THREADS}, not {threads!r}")
    return threads or default_threads()


def default_threads(root: Path = Path("/")) -> int:
    """Return the least of the cores that the process may use, its quotas and OMP_NUM_THREADS."""
    has_affinity = hasattr(os, "sched_getaffinity")
    cpus = os.sched_getaffinity(0) if has_affinity else range(os.cpu_count() or 1)
    limits = [len({_core_of(cpu, root) for cpu in cpus}), *_quotas(root)]
    with suppress(ValueError):
        limits.append(int(os.environ.get("OMP_NUM_THREADS", "").split(",")[0]))
    return min(MOST_THREADS, *(limit for limit in limits if limit > 0))


@cache
def _core_of(cpu: int, root: Path) -> str | int:
    """Hardware threads of one core share its vector units, so a second one gains nothing."""
    try:
        return (root / f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list").read_text()
    except OSError:
        return cpu


def _quotas(root: Path) -> Iterator[int]:
    """Yield how many CPUs' time the process's cgroup may take, and each one around that."""
    groups = {"/"}  # a container sees its own there
    with suppress(OSError):
        for line in os.fsdecode((root / "proc/self/cgroup").read_bytes()).splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or "cpu" in controllers.split(","):
                groups |= {path, *map(str, PurePosixPath(path).parents)}
    for group, (folder, *names) in product(groups, _QUOTA_FILES):
        place = root / "sys/fs/cgroup" / folder / group.lstrip("/")
        with suppress(OSError, ValueError):  # no such file, or no quota
            quota, period = " ".join((place / name).read_text() for name in names).split()
            yield math.ceil(int(quota) / int(period))
