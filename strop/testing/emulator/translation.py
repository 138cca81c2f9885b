"""Turn the LLVM IR for a GPU into IR for this machine, with every load and store checked."""

import re
from itertools import count

from strop.errors import DeviceError

from .collectives import COLLECTIVES
from .machine import AT_BARRIER, FIRST_COLLECTIVE

_TYPE = r"<\d+ x \w+>|\w+"
_ACCESS = re.compile(
    rf"^  (?P<head>%\S+ = load (?P<loaded>{_TYPE})|store (?P<stored>{_TYPE}) .+?)"
    r", ptr (?P<address>.+), align (?P<align>\d+)$",
    re.MULTILINE,
)
_DECLARATION = re.compile(
    r"^declare (?:noundef )?(?:range\(.*?\) )?(?P<result>.+?) "
    r"@gpu\.(?P<name>[\w.]+)\((?P<types>.*)\).*$",
    re.MULTILINE,
)
_KERNEL = re.compile(
    r"^define void @(?P<name>\w+)\((?P<parameters>.*?)\)(?P<body>.*?)^}", re.MULTILINE | re.DOTALL
)
_FOR_GPU_ONLY = re.compile(
    r"^(?:target datalayout|attributes #|!|  fence ).*$"
    r"|(?:ptx|amdgpu)_kernel | addrspace\(\d\)| #\d+| !\w+ !\d+",
    re.MULTILINE,
)
_BARRIERS = ("nvvm.barrier.cta.sync.aligned.all", "amdgcn.s.barrier")
_BYTES = {"half": 2, "float": 4, "double": 8, "ptr": 8, "i8": 1, "i16": 2, "i32": 4, "i64": 8}

_MACHINE = """
@machine = external global [2 x i64]
declare ptr @checked(ptr, i64, i64, i1 zeroext)
declare ptr @mailbox()
declare void @pause(i32)
"""


def _position(word: int) -> str:
    return f"""%wide = load i64, ptr getelementptr (i64, ptr @machine, i64 {word})
        %r = trunc i64 %wide to i32\n"""


def _lanes_below(first: int) -> str:
    """V_MBCNT: %a1 plus the set bits of %a0 that stand for lower lanes, from lane `first` on."""
    return f"""%thread = load i64, ptr @machine
        %lane = and i64 %thread, 63
        %bit = shl i64 1, %lane
        %below = sub i64 %bit, 1
        %shifted = lshr i64 %below, {first}
        %half = trunc i64 %shifted to i32
        %set = and i32 %half, %a0
        %counted = call i32 @llvm.ctpop.i32(i32 %set)
        %r = add i32 %counted, %a1\n"""


_REGISTERS = {
    **dict.fromkeys(["nvvm.read.ptx.sreg.tid.x", "amdgcn.workitem.id.x"], _position(0)),
    **dict.fromkeys(["nvvm.read.ptx.sreg.ctaid.x", "amdgcn.workgroup.id.x"], _position(1)),
    "amdgcn.mbcnt.lo": _lanes_below(0),
    "amdgcn.mbcnt.hi": _lanes_below(32),
}


def translate(text: str) -> tuple[str, dict[str, bool]]:
    """Return the new IR, and for each kernel whether its threads ever wait for each other.

    The kernel `name` is run by `name.entry`, which takes the addresses of its parameters.
    """
    text = _FOR_GPU_ONLY.sub("", text).replace("addrspacecast", "bitcast")
    text = re.sub(r"@llvm\.(?=nvvm|amdgcn)", "@gpu.", text)
    numbers = count()

    def checked(access: re.Match[str]) -> str:
        lanes, _, element = (access["loaded"] or access["stored"]).strip("<>").rpartition(" x ")
        name, size = f"%checked.{next(numbers)}", int(lanes or 1) * _BYTES[element]
        writes = f"i1 zeroext {int(not access['loaded'])}"
        arguments = f"ptr {access['address']}, i64 {size}, i64 {access['align']}, {writes}"
        return f"  {name} = call ptr @checked({arguments})\n  {access['head']}, ptr {name}, align 1"

    text, replaced = _ACCESS.subn(checked, text)
    accesses = re.findall(r"= load |^  store |@llvm\.masked|atomic|alloca", text, re.MULTILINE)
    if replaced != len(accesses):
        raise DeviceError("a kernel touches memory in a way that the emulator cannot check")
    waits = [f"@gpu.{name}(" for name in (*_BARRIERS, *COLLECTIVES)]
    kernels = list(_KERNEL.finditer(text))
    pauses = {kernel["name"]: any(call in kernel["body"] for call in waits) for kernel in kernels}
    return _DECLARATION.sub(_definition, text) + _MACHINE + "".join(map(_entry, kernels)), pauses


def _definition(declared: re.Match[str]) -> str:
    """Define one of the GPU's intrinsics."""
    name, result = declared["name"], declared["result"]
    types = re.findall(rf"({_TYPE})(?: immarg)?(?:, |$)", declared["types"])
    if name in _REGISTERS:
        body = f"{_REGISTERS[name]}ret i32 %r"
    elif name in _BARRIERS:
        body = f"call void @pause(i32 {AT_BARRIER})\nret void"
    elif name in COLLECTIVES:
        packed = f"<{{{', '.join(types)}}}>"
        body = "%mailbox = call ptr @mailbox()\n"
        for n, kind in enumerate(types):
            body += f"%p{n} = getelementptr {packed}, ptr %mailbox, i32 0, i32 {n}\n"
            body += f"store {kind} %a{n}, ptr %p{n}, align 1\n"
        body += f"call void @pause(i32 {FIRST_COLLECTIVE + list(COLLECTIVES).index(name)})\n"
        body += f"%r = load {result}, ptr %mailbox, align 1\nret {result} %r"
    else:
        raise DeviceError(f"the emulator does not know the intrinsic llvm.{name}")
    parameters = ", ".join(f"{kind} %a{n}" for n, kind in enumerate(types))
    return f"define internal {result} @gpu.{name}({parameters}) {{\n{body}\n}}"


def _entry(kernel: re.Match[str]) -> str:
    types = [parameter.split()[0] for parameter in kernel["parameters"].split(", ")]
    loads = "".join(
        f"%slot{n} = getelementptr ptr, ptr %all, i64 {n}\n"
        f"%at{n} = load ptr, ptr %slot{n}\n%a{n} = load {kind}, ptr %at{n}\n"
        for n, kind in enumerate(types)
    )
    arguments = ", ".join(f"{kind} %a{n}" for n, kind in enumerate(types))
    body = f"{loads}call void @{kernel['name']}({arguments}) noinline\nret void"
    return f"define void @{kernel['name']}.entry(ptr %all) {{\n{body}\n}}\n"
