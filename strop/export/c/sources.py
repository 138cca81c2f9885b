"""The text of the header and of the example."""

import math
from collections.abc import Iterator, Sequence
from importlib.resources import files
from string import Template
from textwrap import indent

import numpy as np

from strop.lowering.target import Target
from strop.mhlo_builder.core import dtypes
from strop.mhlo_builder.core.dtypes import DType

from .codegen.calls import MESSAGE_BYTES, Status
from .names import commented, literal, quoted
from .signature import Port, Signature

_SHOWN = 8  # values of each output
_OPENCL_PARTS = "opencl", "opencl_constructor", "sycl"
_FLOATS = {dtypes.float32: "float", dtypes.float64: "double"}
_HEADING = f"""
/* Prints a name and a shape, and returns how many values to show. */
static int heading(const char *name, const int64_t *shape, int rank) {{
    int64_t count = 1;
    printf("%s [", name);
    for (int axis = 0; axis < rank; axis++) {{
        printf("%s%lld", axis ? ", " : "", (long long)shape[axis]);
        count *= shape[axis];
    }}
    printf("]:");
    return count < {_SHOWN} ? (int)count : {_SHOWN};
}}
"""
_DECODER = """
/* Returns the value of a 16-bit float with so many bits of fraction. */
static double decoded(uint16_t bits, int width) {
    int most = 0x7fff >> width, exponent = (bits >> width) & most;
    int fraction = bits & ((1 << width) - 1);
    double size = exponent == most ? (fraction ? NAN : INFINITY)
        : exponent ? ldexp(fraction + (1 << width), exponent - most / 2 - width)
        : ldexp(fraction, 1 - most / 2 - width);
    return bits >> 15 ? -size : size;
}
"""
_FRACTION_BITS = {dtypes.float16: 10, dtypes.bfloat16: 7}


def header(signature: Signature, name: str, targets: Sequence[Target]) -> str:
    lines = [f"struct {{ void *data; int64_t bytes; }} {x.field};" for x in signature.outputs]
    is_for_gpu = targets[0].gpu is not None
    is_for_opencl = any(target.gpu and target.gpu.is_spirv for target in targets)
    return _filled(
        "header.h.in",
        name,
        gpu=_filled("gpu.h.in", name, buffers=_struct_body(lines)) * is_for_gpu,
        gpu_method=_filled("gpu_method.h.in", name) * is_for_gpu,
        **{x: _filled(f"{x}.h.in", name) * is_for_opencl for x in _OPENCL_PARTS},
        machine=commented(" or ".join((target.gpu or target).cpu for target in targets)),
        call=commented(str(signature.cases[0])),
        inputs=_members(signature.inputs),
        outputs=_members(signature.outputs),
        message_bytes=MESSAGE_BYTES,
        **{status.name: status.value for status in Status},
    )


def example(signature: Signature, name: str) -> str:
    case, outputs = signature.cases[0], signature.outputs
    fill = (
        line
        for n, (port, shape) in enumerate(zip(signature.inputs, case.example(), strict=False))
        for line in _fill(
            port, shape, case.value_guards[n].example if n in case.value_guards else None
        )
    )
    needs_decoder = any(port.dtype in _FRACTION_BITS for port in outputs)
    return _filled(
        "example.c.in",
        name,
        helpers=_HEADING * bool(outputs) + _DECODER * needs_decoder,
        fill=indent("\n".join(fill), " " * 4),
        show=indent("\n".join(line for port in outputs for line in _show(port)), " " * 8),
    )


def _filled(template: str, name: str, **values: object) -> str:
    text = files(__package__).joinpath(template).read_text(encoding="utf-8")
    return Template(text).substitute(values, name=name, NAME=name.upper())


def _is_native(dtype: DType) -> bool:
    return dtype in _FLOATS or (dtype.kind in "iu" and dtype not in dtypes.NARROW)


def _c_type(dtype: DType) -> str:
    """A type that C lacks is passed as its bits."""
    if _is_native(dtype):
        return _FLOATS.get(dtype, f"{dtype}_t")
    return f"uint{8 * dtype.itemsize}_t"


def _members(ports: Sequence[Port]) -> str:
    lines = []
    for port in ports:
        sizes = ", ".join("?" if size is None else str(size) for size in port.shape)
        notes = ", which the model changes in place" * port.is_changed
        notes += ", one to a byte" * (port.dtype in dtypes.NARROW)
        data = f"{'const ' * (not port.is_changed)}{_c_type(port.dtype)} *data;"
        shape = f" int64_t shape[{len(port.shape)}];" if port.shape else ""
        lines.append(f"/* {quoted(port.name)}: {port.dtype}[{sizes}]{notes} */")
        lines.append(f"struct {{ {data}{shape} }} {port.field};")
    return _struct_body(lines)


def _struct_body(lines: Sequence[str]) -> str:
    return indent("\n".join(lines) or "char unused; /* C has no empty structs */", " " * 4)


def _number(value: np.generic) -> str:
    if not _is_native(value.dtype):
        return hex(np.asarray(value).view(f"u{value.dtype.itemsize}").item())
    if value.dtype.kind == "f":
        return str(value.item()).replace("inf", "INFINITY").replace("nan", "NAN")
    return {-(2**63): "INT64_MIN"}.get(value.item(), f"{value}{'u' * (value.item() >= 2**63)}")


def _fill(port: Port, shape: Sequence[int], guarded: np.ndarray | None) -> Iterator[str]:
    count, member = math.prod(shape), f"inputs.{port.field}"
    yield "{"
    if guarded is not None and count:
        yield "    /* The model is compiled for these values. */"
        values = ", ".join(map(_number, guarded.flat))
        yield f"    static {_c_type(port.dtype)} data[] = {{{values}}};"
    else:
        one = _number(np.ones(1, port.dtype)[0])
        yield f"    static {_c_type(port.dtype)} data[{max(count, 1)}];"
        yield f"    for (int64_t i = 0; i < {count}; i++) data[i] = {one};"
    yield f"    {member}.data = data;"
    yield from (f"    {member}.shape[{axis}] = {size};" for axis, size in enumerate(shape))
    yield "}"


def _show(port: Port) -> Iterator[str]:
    member, dtype = f"outputs.{port.field}", port.dtype
    shape, value = f"{member}.shape" if port.shape else "NULL", f"{member}.data[i]"
    if dtype in _FRACTION_BITS:
        form, value = "%.7g", f"decoded({value}, {_FRACTION_BITS[dtype]})"
    elif dtype in dtypes.NARROW:
        form = "0x%02x"
    elif dtype in _FLOATS:
        form = "%.9g"
    else:
        form, kind = ("%lld", "long long") if dtype.kind == "i" else ("%llu", "unsigned long long")
        value = f"({kind}){value}"
    count = f"heading({literal(port.name)}, {shape}, {len(port.shape)})"
    yield f"for (int i = 0, n = {count}; i < n; i++)"
    yield f'    printf(" {form}", {value});'
    yield 'printf("\\n");'
