"""Turn the LLVM IR for a GPU into IR for this machine, with every load and store checked."""

import re

from strop.errors import DeviceError

from . import intrinsics, sites
from .assembly import without_inline_assembly

_TYPE = r"<\d+ x \w+>|\w+"
_ACCESS = re.compile(
    rf"^  (?P<head>%\S+ = load (?P<loaded>{_TYPE})|store (?P<stored>{_TYPE}) .+?)"
    r", ptr (?P<address>.+), align (?P<align>\d+)$"
)
_SHARED_INTRINSIC = re.compile(r"@gpu\.nvvm\.(ldmatrix|cp\.async(?=\.c[ag]\.))")
_UNCHECKED = re.compile(r"= load |^  store |@llvm\.masked|atomic|alloca")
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
    r"|(?:ptx|amdgpu|spir)_kernel |spir_func | addrspace\(\d\)| #\d+|,? ![\w.]+ !\d+",
    re.MULTILINE,
)
# AMD's IR does not name its wave's size. MLIR's shuffles add that to the lane's number.
_WAVE_OF_32 = re.compile(
    r"@llvm\.amdgcn\.(?:wmma|mbcnt\.hi.*\n.* = add i32 \S+, 32$)", re.MULTILINE
)
_SUBGROUP = re.compile(r"!intel_reqd_sub_group_size (!\d+).*?^\1 = !{i32 (\d+)}", re.M | re.DOTALL)
_BUILT_IN = re.compile(r"@_Z\d+(get_local_id|get_group_id|barrier|sub_group_shuffle_xor)[ij]+")
_TO_BFLOAT = re.compile(
    r"^  %(?P<name>\w+) = fptrunc (?:<(?P<lanes>\d+) x )?float>? (?P<x>.+) to .*bfloat>?$",
    re.MULTILINE,
)
_BYTES = {"half": 2, "bfloat": 2, "float": 4, "double": 8, "ptr": 8}
_BYTES |= {f"i{8 * n}": n for n in (1, 2, 4, 8, 16)}


def translate(text: str) -> tuple[str, dict[str, bool]]:
    """Return the new IR, and for each kernel whether its threads ever wait for each other.

    The kernel `name` is run by `name.entry`, which takes the addresses of its parameters.
    """
    subgroup = _SUBGROUP.search(text)
    wave = int(subgroup[2]) if subgroup else 32 if _WAVE_OF_32.search(text) else 64
    text = _BUILT_IN.sub(r"@gpu.opencl.\1", text)
    text = _FOR_GPU_ONLY.sub("", text).replace("addrspacecast", "bitcast")
    text = without_inline_assembly(re.sub(r"@llvm\.(?=nvvm|amdgcn)", "@gpu.", text))
    text = _with_checks(_TO_BFLOAT.sub(_rounded, text))

    def defined(declared: re.Match[str]) -> str:
        types = re.findall(rf"(?:^|, )({_TYPE})", declared["types"])
        types += ["i32"] * bool(_SHARED_INTRINSIC.search(declared[0]))
        return intrinsics.definition(declared["name"], declared["result"], types, wave)

    kernels = list(_KERNEL.finditer(text))
    pauses = {
        kernel["name"]: any(
            map(intrinsics.pauses, {*re.findall(r"@gpu\.([\w.]+)", kernel["body"])})
        )
        for kernel in kernels
    }
    entries = "".join(_entry(kernel, takes_shared=bool(subgroup)) for kernel in kernels)
    entries += "@strop_shared = external global [0 x i8]\n" * bool(subgroup)
    return _DECLARATION.sub(defined, text) + intrinsics.IMPORTS + entries, pauses


def _size(kind: str) -> int:
    length, _, element = kind.strip("<>").rpartition(" x ")
    return int(length or 1) * _BYTES[element]


def _with_checks(text: str) -> str:
    lines = text.split("\n")
    in_main_loops = sites.lines_of_main_loops(lines)
    for index, line in enumerate(lines):
        if not line.startswith("  "):
            continue
        if access := _ACCESS.match(line):
            kind = "load" if access["loaded"] else "store"
            site, name = sites.Site(index + 1, kind, index in in_main_loops), f"%checked.{index}"
            nbytes = _size(access["loaded"] or access["stored"])
            call = intrinsics.checked(access["address"], nbytes, int(access["align"]), site.number)
            lines[index] = f"  {name} = {call}\n  {access['head']}, ptr {name}, align 1"
        elif intrinsic := _SHARED_INTRINSIC.search(line):
            site = sites.Site(index + 1, intrinsic[1], index in in_main_loops)
            lines[index] = f"{line.removesuffix(')')}, i32 {site.number})"
        elif _UNCHECKED.search(line):
            raise DeviceError("a kernel touches memory in a way that the emulator cannot check")
        elif not intrinsics.is_modelled(line):
            raise DeviceError(f"the emulator does not know this form: {line.strip()}")
    return "\n".join(lines)


def _rounded(conversion: re.Match[str]) -> str:
    """Round to the nearest bfloat16 in integers. A CPU would need a library, or flush to zero."""
    lanes, name, x = conversion["lanes"], conversion["name"], conversion["x"]
    wide, words, halves, narrow, flags = (
        f"<{lanes} x {kind}>" if lanes else kind for kind in ("float", "i32", "i16", "bfloat", "i1")
    )
    one, shift, half = (f"splat (i32 {n})" if lanes else n for n in (1, 16, 0x7FFF))
    return f"""  %bits.{name} = bitcast {wide} {x} to {words}
  %high.{name} = lshr {words} %bits.{name}, {shift}
  %odd.{name} = and {words} %high.{name}, {one}
  %bias.{name} = add {words} %odd.{name}, {half}
  %sum.{name} = add {words} %bits.{name}, %bias.{name}
  %near.{name} = lshr {words} %sum.{name}, {shift}
  %nan.{name} = fcmp uno {wide} {x}, {x}
  %kept.{name} = select {flags} %nan.{name}, {words} {half}, {words} %near.{name}
  %short.{name} = trunc {words} %kept.{name} to {halves}
  %{name} = bitcast {halves} %short.{name} to {narrow}"""


def _entry(kernel: re.Match[str], takes_shared: bool) -> str:
    """OpenCL's kernels take the shared memory as their last parameter."""
    types = [parameter.split()[0] for parameter in kernel["parameters"].split(", ")]
    types = types[:-1] if takes_shared else types
    loads = "".join(
        f"%slot{n} = getelementptr ptr, ptr %all, i64 {n}\n"
        f"%at{n} = load ptr, ptr %slot{n}\n%a{n} = load {kind}, ptr %at{n}\n"
        for n, kind in enumerate(types)
    )
    arguments = ", ".join(f"{kind} %a{n}" for n, kind in enumerate(types))
    arguments += ", ptr @strop_shared" * takes_shared
    body = f"{loads}call void @{kernel['name']}({arguments}) noinline\nret void"
    return f"define void @{kernel['name']}.entry(ptr %all) {{\n{body}\n}}\n"
