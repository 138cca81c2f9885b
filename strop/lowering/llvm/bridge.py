"""Carry LLVM IR text from MLIR's LLVM 24 to llvmlite's LLVM 22, which spells floats differently."""

import re

import ml_dtypes
import numpy as np

_TYPES = {
    "half": np.float16,
    "bfloat": ml_dtypes.bfloat16,
    "float": np.float32,
    "double": np.float64,
}
_TOKENS = re.compile(
    r"""  "[^"]*"
      | (?<![\w.%@!$-])
        (?: (?P<type>half|bfloat|float|double)\b
          | (?P<literal> f0x[0-9A-Fa-f]+
                       | [+-](?:inf|qnan|s?nan\(0x[0-9A-Fa-f]+\))
                       | [+-]?\d+\.\d*(?:e[+-]?\d+)? ) )""",
    re.VERBOSE,
)
_DECIMAL = re.compile(r"\d\.")


def downgrade(text: str) -> str:
    """Respell each float literal by its bits. A literal has the last float type named before it."""
    kind = "double"

    def respell(token: re.Match[str]) -> str:
        nonlocal kind
        kind = token["type"] or kind
        return _spelling(kind, _bits(kind, token["literal"])) if token["literal"] else token[0]

    lines = text.split("\n")
    return "\n".join(_TOKENS.sub(respell, x) if _may_have_floats(x) else x for x in lines)


def _may_have_floats(line: str) -> object:
    return (
        "f0x" in line or "inf" in line or "nan" in line or ("." in line and _DECIMAL.search(line))
    )


def _bits(kind: str, literal: str) -> int:
    def of(value: float) -> int:
        array = np.array(value, _TYPES[kind])
        return array.view(f"u{array.itemsize}").item()

    if literal.startswith("f0x"):
        return int(literal[3:], 16)
    if "nan" not in literal:
        return of(float(literal))
    quiet = 0 if "snan" in literal else 1 << (ml_dtypes.finfo(_TYPES[kind]).nmant - 1)
    payload = int(literal.partition("(")[2].rstrip(")") or "0", 16)
    return of(float(literal[0] + "inf")) | quiet | payload


def _spelling(kind: str, bits: int) -> str:
    if kind in ("half", "bfloat"):
        return f"0x{'H' if kind == 'half' else 'R'}{bits:04X}"
    if kind == "float":  # written as the double of the same value
        single = np.uint32(bits).view(np.float32)
        if np.isnan(single):  # converting would make a signalling NaN quiet
            bits = (bits >> 31) << 63 | 0x7FF << 52 | (bits & 0x7FFFFF) << 29
        else:
            bits = np.float64(single).view(np.uint64).item()
    return f"0x{bits:016X}"
